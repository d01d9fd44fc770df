// Runs in the page. Each plot is drawn when it first gets a width, so closed streams cost nothing.
const HEIGHT = 150;
const charts = new Map();

function draw(element, width) {
  const { unit, step, values } = JSON.parse(element.dataset.plot);
  const colour = (name) => getComputedStyle(element).getPropertyValue(name);
  const line = { stroke: colour("--rule"), width: 1 };
  const axis = { stroke: colour("--dim"), grid: line, ticks: line };
  const options = {
    width,
    height: HEIGHT,
    cursor: { sync: { key: element.closest("details").querySelector("h1").textContent }, y: false },
    scales: { x: { time: false }, y: { range: (_, _least, most) => [0, most > 0 ? most * 1.1 : 1] } },
    axes: [
      { ...axis, size: 30, values: (_, ticks) => ticks.map((tick) => `${tick} s`) },
      { ...axis, size: 64 },
    ],
    series: [{ label: "seconds" }, { label: unit, stroke: colour("--line"), fill: colour("--fill"), spanGaps: true }],
  };
  return new globalThis.uPlot(options, [values.map((_, n) => n * step), values], element);
}

const observer = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    const { width } = contentRect;
    if (charts.has(target)) charts.get(target).setSize({ width, height: HEIGHT });
    else if (width > 0) charts.set(target, draw(target, width));
  }
});
for (const element of document.querySelectorAll("[data-plot]")) observer.observe(element);
