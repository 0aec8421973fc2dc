"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const format = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
const shown = (value, unit) => (value == null ? "" : format(value) + unit);

function shadeFaults(plot) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.fillStyle = colour("fault");
  for (const span of data.faults) {
    const [left, right] = span.map((seconds) => plot.valToPos(seconds ?? data.seconds.at(-1), "x", true));
    const from = Math.max(left, bbox.left);
    const to = Math.min(Math.max(right, left + 2), bbox.left + bbox.width);
    if (to > from) ctx.fillRect(from, bbox.top, to - from, bbox.height);
  }
  ctx.restore();
}

function axis(unit, more) {
  return {
    stroke: colour("quiet"),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: colour("rule"), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map((tick) => shown(tick, unit)),
    ...more,
  };
}

// A point with no neighbour has no line to show it.
function lonePoints(plot, series) {
  const values = plot.data[series];
  const alone = (at) => values[at] != null && values[at - 1] == null && values[at + 1] == null;
  return [...values.keys()].filter(alone);
}

function draw(parent, chart, x, xUnit, height, options) {
  const figure = parent.appendChild(document.createElement("figure"));
  const caption = figure.appendChild(document.createElement("figcaption"));
  const measured = chart.lines.some((line) => line.values.some((value) => value != null));
  const title = caption.appendChild(document.createElement("span"));
  title.textContent = measured ? chart.title : `${chart.title}: not measured`;
  if (!measured) return;
  const lines = chart.lines.map((line) => ({
    label: line.label,
    stroke: colour(line.colour),
    width: 1.5,
    dash: line.dashed ? [6, 4] : undefined,
    points: { show: false, filter: lonePoints, size: 4, fill: colour(line.colour) },
    value: (_, value) => shown(value, chart.unit),
  }));
  const plot = new uPlot(
    {
      width: figure.clientWidth,
      height,
      padding: [8, 16, 0, 0],
      legend: {
        mount: (_, legend) => caption.appendChild(legend),
        markers: { dash: (_, series) => (chart.lines[series - 1]?.dashed ? "dashed" : "solid") },
      },
      scales: {
        x: { time: false },
        y: { range: (_, least, most) => [0, chart.unit === "%" ? Math.min(100, most * 1.1 || 1) : most * 1.1 || 1] },
      },
      axes: [axis(xUnit, { size: 24, gap: 4, space: 70 }), axis(chart.unit, { size: 68, space: 24 })],
      series: [{ label: " ", value: (_, value) => shown(value, xUnit) }, ...lines],
      ...options,
    },
    [x, ...chart.lines.map((line) => line.values)],
    figure,
  );
  new ResizeObserver(() => plot.setSize({ width: figure.clientWidth, height })).observe(figure);
}

for (const chart of data.timeline) {
  draw(document.getElementById("timeline"), chart, data.seconds, " s", 124, {
    cursor: { y: false, sync: { key: "time", setSeries: false } },
    hooks: { drawClear: [shadeFaults] },
  });
}
for (const chart of data.distributions) {
  const steps = chart.lines[0].values.length - 1;
  const percentiles = chart.lines[0].values.map((_, at) => (100 * at) / steps);
  draw(document.getElementById("distributions"), chart, percentiles, "%", 170, { cursor: { y: false } });
}
