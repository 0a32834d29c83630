// The charts and their buttons, for the report and the explorer.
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

// With no width, a chart follows the window. One that is up to date is left alone.
function draw(within, width) {
  if (!window.Plotly) return;
  for (const chart of within.querySelectorAll(".view:not([hidden]) .chart")) {
    const figure = chart.nextElementSibling.textContent;
    const size = `${width} ${chart.clientWidth}`;
    if (chart.drawn?.figure === figure && chart.drawn.size === size) continue;
    const plot = chart.drawn?.size === size ? Plotly.react : Plotly.newPlot;
    const { data, layout } = JSON.parse(figure);
    plot(chart, data, { ...layout, template, width }, { displayModeBar: false, responsive: !width });
    chart.drawn = { figure, size };
  }
}

function pick(figure, index) {
  figure.querySelectorAll(".view").forEach((view, each) => (view.hidden = each !== index));
  figure.querySelectorAll(".views button").forEach((button, each) => {
    button.setAttribute("aria-pressed", each === index);
  });
}

addEventListener("click", ({ target }) => {
  if (!target.matches(".views button")) return;
  const figure = target.closest("figure");
  pick(figure, [...target.parentElement.children].indexOf(target));
  draw(figure);
});
draw(document);

// A browser lays out its pages with no resize event, so charts are drawn to fit A4 beforehand.
addEventListener("beforeprint", () => draw(document, 620));
addEventListener("afterprint", () => draw(document));
