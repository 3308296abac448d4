// Draws the charts of reports, from each canvas's data-chart attribute, and those of the dashboard. Text reaches the
// page only through the canvas, so it cannot become markup.
/* global Chart, document, window */
"use strict";

// Okabe and Ito's colours, which colour-blind readers can tell apart. The dashes tell lines apart in black and white.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#aab4c0", "#56b4e9", "#d55e00", "#f0e442", "#1c2430"];
const DASHES = [[], [8, 4], [2, 3]];
const INK = "#1c2430";
const LINE_KEYS = { boxWidth: 28, boxHeight: 0 };

function format(value, axis, options) {
  const currency = axis.isUsd ? { style: "currency", currency: "USD" } : {};
  return value.toLocaleString("en-US", { ...currency, ...options });
}

function scale(axis, isStacked) {
  const isRound = (value) => /^[125]e/.test(Number(value.toPrecision(6)).toExponential());
  const label = (value) => format(value, axis, { notation: "compact", maximumSignificantDigits: 4 });
  return {
    type: axis.isLogarithmic ? "logarithmic" : "linear",
    stacked: isStacked,
    beginAtZero: axis.beginsAtZero && !axis.isLogarithmic,
    title: { display: axis.title !== "", text: axis.title },
    grid: { color: "#eceff3" },
    ticks: { maxRotation: 0, includeBounds: false, precision: axis.isCount ? 0 : undefined, callback: label },
    afterBuildTicks: (built) => {
      const isInside = (value) => built.min <= value && value <= built.max;
      if (axis.isLogarithmic) built.ticks = built.ticks.filter(({ value }) => isRound(value) && isInside(value));
    },
  };
}

function dataset(series, index, isBars) {
  const colour = COLOURS[index % COLOURS.length];
  const common = { label: series.name, borderColor: colour, backgroundColor: colour };
  if (isBars) return { ...common, data: series.points.map((point) => point.y), maxBarThickness: 90 };
  // Where lines coincide, the dashed one is on top.
  const line = { borderWidth: 2.5, borderDash: DASHES[index % DASHES.length] };
  // A point between two gaps has no line to show it.
  const isGap = (at) => (series.points[at]?.y ?? null) === null;
  line.pointRadius = ({ dataIndex }) => (isGap(dataIndex - 1) && isGap(dataIndex + 1) ? 2.5 : 0);
  return { ...common, ...line, data: series.points, order: -index };
}

// Labels go above and below in turn, so that two at one place can both be read.
function drawMarkers(chart, markers) {
  const { ctx, chartArea, scales } = chart;
  ctx.save();
  ctx.font = `bold 13px ${Chart.defaults.font.family}`;
  ctx.fillStyle = INK;
  markers.forEach((marker, index) => {
    const x = scales.x.getPixelForValue(marker.x);
    const y = scales.y.getPixelForValue(marker.y);
    const half = ctx.measureText(marker.label).width / 2;
    const left = Math.min(Math.max(x, chartArea.left + half), chartArea.right - half) - half;
    const goesAbove = (index % 2 === 0 && y > 50) || y + 50 > chartArea.bottom;
    const rise = goesAbove ? 32 + 18 * index : -32 - 18 * ((index + 1) % 2);
    ctx.beginPath();
    ctx.arc(x, y, 5, 0, 2 * Math.PI);
    ctx.fill();
    ctx.fillRect(x - 0.5, y, 1, -rise);
    ctx.fillText(marker.label, left, Math.max(y - rise + (rise > 0 ? -4 : 14), 14));
  });
  ctx.restore();
}

// Called again for the same canvas, it only updates the data.
function drawChart(canvas, { isBars, x, y, categories, series, markers }) {
  const data = { labels: categories, datasets: series.map((each, index) => dataset(each, index, isBars)) };
  const drawn = Chart.getChart(canvas);
  if (drawn) {
    drawn.data.labels = data.labels;
    drawn.data.datasets.forEach((old, index) => Object.assign(old, data.datasets[index]));
    drawn.update();
    return drawn;
  }
  const precisely = (value, axis) =>
    format(value, axis, Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
  const categoryScale = { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 16 } };
  // Markers may lie outside every series.
  const around = (key) => {
    const values = markers.map((marker) => marker[key]);
    return values.length ? { suggestedMin: Math.min(...values), suggestedMax: Math.max(...values) } : {};
  };
  return new Chart(canvas, {
    type: isBars ? "bar" : "line",
    data,
    plugins: [{ id: "markers", afterDatasetsDraw: (chart) => drawMarkers(chart, markers) }],
    options: {
      animation: false,
      aspectRatio: window.innerWidth < 600 ? 1.2 : 2.7,
      devicePixelRatio: Math.max(2, window.devicePixelRatio), // Sharp on paper too.
      interaction: { mode: "index", intersect: false },
      scales: {
        // A linear axis that starts at the data counts its ticks from there, so none would be round.
        x: isBars ? categoryScale : { ...scale(x, false), bounds: x.isLogarithmic ? "data" : "ticks" },
        y: { ...scale(y, isBars), ...around("y") },
      },
      plugins: {
        legend: { position: "bottom", reverse: !isBars, labels: isBars ? { boxWidth: 14 } : LINE_KEYS },
        tooltip: {
          callbacks: {
            title: ([item]) => (isBars ? item.label : `${x.title}: ${precisely(item.parsed.x, x)}`),
            label: (item) => `${item.dataset.label}: ${precisely(item.parsed.y, y)}`,
          },
        },
      },
    },
  });
}

Chart.defaults.font.family = window.getComputedStyle(document.body).fontFamily;
for (const canvas of document.querySelectorAll("canvas[data-chart]")) {
  drawChart(canvas, JSON.parse(canvas.dataset.chart));
}
