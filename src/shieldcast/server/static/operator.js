// The operator's screen. However fast states come, it paints at most once a frame.
import { showAlarms } from "./alarms.js";
import { drawBullseye } from "./bullseye.js";
import { Canvas } from "./canvas.js";
import { offerDecisions } from "./decisions.js";
import { showNumbers } from "./numbers.js";
import { RecentSteps } from "./recent.js";
import { showStatus } from "./status.js";
import { drawJacks, showSteering } from "./steering.js";
import { StateStream } from "./stream.js";
import { drawTrend } from "./trend.js";
import { drawUplift, showGrouting } from "./uplift.js";

const NO_FORECAST = { level: null, forecast: [], lower: [], upper: [] };

const canvases = Object.fromEntries([...document.querySelectorAll("canvas")].map((element) => [element.id, new Canvas(element)]));
const recent = new RecentSteps();
const stream = new StateStream(() => {
  recent.update(stream.state.outlook);
  repaint();
});
let frame = null;

function repaint() {
  frame ??= requestAnimationFrame(paint);
}

function paint() {
  frame = null;
  showStatus(stream);
  const { state, advice, lost } = stream;
  if (!state) return;
  // Positions need no forecast, so they are there from the first sample.
  const forecasts = Object.fromEntries((state.outlook?.channels ?? []).map((each) => [each.channel, each]));
  const channels = Object.fromEntries(
    Object.entries(state.positions).map(([channel, position]) => [channel, { ...NO_FORECAST, ...forecasts[channel], ...position, channel }]),
  );
  // The text comes first, since it decides how much room the figures have.
  showNumbers(channels, state.beliefs);
  showGrouting(advice?.uplift, lost);
  showAlarms(state, lost);
  offerDecisions(state.review);
  const steering = showSteering(stream);

  drawBullseye(canvases.bullseye.clear(), state, channels);
  for (const plane of ["horizontal", "vertical"]) drawTrend(canvases[`trend-${plane}`].clear(), plane, state, channels, recent.steps);
  drawJacks(canvases.jacks.clear(), state, steering);
  drawUplift(canvases["uplift-ahead"].clear(), advice?.uplift);
  document.body.dataset.sample = state.sample;
}

addEventListener("resize", repaint);
addEventListener("themechange", repaint);
setInterval(repaint, 1000);
