const axis = {
  automargin: true,
  fixedrange: true,
  ticks: "",
  gridcolor: "#eee9df",
  zerolinecolor: "#b9b2a3",
};
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12.5, color: "#3c382f" },
    margin: { l: 8, r: 24, t: 8, b: 8 },
    xaxis: { ...axis, tickangle: 0 },
    yaxis: axis,
    barmode: "relative",
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: "#fff", bordercolor: "#b9b2a3", font: { color: "#26231d" }, namelength: -1 },
  },
};

// With no width, a chart follows the window.
function draw(within, width) {
  for (const chart of within.querySelectorAll(".view:not([hidden]) .chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    const config = { displayModeBar: false, responsive: !width };
    Plotly.newPlot(chart, data, { ...layout, template, width }, config);
  }
}

for (const figure of document.querySelectorAll("figure")) {
  const views = figure.querySelectorAll(".view");
  const buttons = figure.querySelectorAll("button");
  const show = (index) => {
    views.forEach((view, each) => (view.hidden = each !== index));
    buttons.forEach((button, each) => button.setAttribute("aria-pressed", each === index));
    draw(figure);
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => show(index)));
}
draw(document);

// A browser lays out its pages with no resize event, so charts are drawn to fit A4 beforehand.
addEventListener("beforeprint", () => draw(document, 620));
addEventListener("afterprint", () => draw(document));
