const axis = {
  automargin: true,
  fixedrange: true,
  ticks: "",
  gridcolor: "#eee9df",
  zerolinecolor: "#b9b2a3",
};
const shared = { hoverinfo: "text" };
const template = {
  data: { bar: [shared], heatmap: [shared], scatter: [shared] },
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12.5, color: "#3c382f" },
    margin: { l: 8, r: 16, t: 8, b: 8 },
    xaxis: axis,
    yaxis: axis,
    barmode: "relative",
    bargap: 0.3,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#b9b2a3", font: { color: "#26231d" }, namelength: -1 },
  },
};

for (const chart of document.querySelectorAll(".chart")) {
  const views = JSON.parse(chart.nextElementSibling.textContent);
  const buttons = [...chart.parentElement.querySelectorAll("button")];
  const show = (index) => {
    const { data, layout } = views[index];
    chart.style.height = `${layout.height}px`;
    // The height stays in the style: in the layout, it would stop the chart following the window.
    const fluid = { ...layout, height: undefined, template };
    Plotly.react(chart, data, fluid, { displayModeBar: false, responsive: true });
    buttons.forEach((button, each) => button.setAttribute("aria-pressed", each === index));
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => show(index)));
  show(0);
}
