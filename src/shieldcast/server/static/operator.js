// The operator's screen. However fast states come, it paints at most once a frame.
import { showAlarms } from "./alarms.js";
import { drawBullseye } from "./bullseye.js";
import { offerDecisions } from "./decisions.js";
import { Link } from "./link.js";
import { showNumbers } from "./numbers.js";
import { Past } from "./past.js";
import { Pen } from "./pen.js";
import { showStatus } from "./status.js";
import { drawJacks, showSteering } from "./steering.js";
import { drawTrend } from "./trend.js";
import { drawUplift, showGrouting } from "./uplift.js";

const UNFORECAST = { level: null, forecast: [], lower: [], upper: [] };

const pens = Object.fromEntries([...document.querySelectorAll("canvas")].map((canvas) => [canvas.id, new Pen(canvas)]));
const past = new Past();
const link = new Link(() => {
  past.take(link.state.outlook);
  repaint();
});
let frame = null;

function repaint() {
  frame ??= requestAnimationFrame(paint);
}

function paint() {
  frame = null;
  showStatus(link);
  const { state, advice, lost } = link;
  if (!state) return;
  // Positions need no forecast, so they are there from the first sample.
  const forecasts = Object.fromEntries((state.outlook?.channels ?? []).map((each) => [each.channel, each]));
  const channels = Object.fromEntries(
    Object.entries(state.positions).map(([channel, position]) => [channel, { ...UNFORECAST, ...forecasts[channel], ...position, channel }]),
  );
  // The text comes first, since it decides how much room the figures have.
  showNumbers(channels, state.beliefs);
  showGrouting(advice?.uplift, lost);
  showAlarms(state, lost);
  offerDecisions(state.review);
  const steering = showSteering(link);

  drawBullseye(pens.bullseye.begin(), state, channels);
  for (const plane of ["horizontal", "vertical"]) drawTrend(pens[`trend-${plane}`].begin(), plane, state, channels, past.steps);
  drawJacks(pens.jacks.begin(), state, steering);
  drawUplift(pens.ahead.begin(), advice?.uplift);
  document.body.dataset.sample = state.sample;
}

addEventListener("resize", repaint);
addEventListener("themechange", repaint);
setInterval(repaint, 1000);
