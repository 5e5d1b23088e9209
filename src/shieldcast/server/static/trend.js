// One plane's recent readings, running on into the forecast and its band.
import { DASHED, DOTTED, SYMBOLS, scale } from "./canvas.js";
import { word } from "./text.js";

const HORIZONS_BACK = 8;

export function drawTrend(canvas, plane, { corridors, outlook }, channels, recent) {
  const shown = ["tail", "head"].map((station) => [station, channels[`${station}_${plane}`]]).filter(([, each]) => each);
  if (!shown.length || !outlook) return canvas.placeholder(word(shown.length ? "no forecast" : "no readings"));
  const back = HORIZONS_BACK * outlook.horizon;
  const steps = recent.slice(-back - 1);
  const { low, high, cautions, target } = corridors[plane];
  const values = shown.flatMap(([, each]) => [...steps.map((step) => step[each.channel]), ...each.lower, ...each.upper]);
  const reach = 1.1 * Math.max(-low, high, ...values.map((value) => Math.abs(value ?? 0)));
  const [left, right, bottom] = [2.3, canvas.width - 0.2, canvas.height - 1.3];
  const x = scale(-back, outlook.horizon, left, right);
  const y = scale(-reach, reach, bottom, 0.2);
  const xOf = (at) => x(at + 1 - steps.length);
  const level = (value, colour, dash) => canvas.line([[left, y(value)], [right, y(value)]], colour, { dash });

  let labelled = -Infinity;
  steps.forEach(({ ring }, at) => {
    const crowded = xOf(at) - labelled < 3 || x(0) - xOf(at) < 2.5;
    if (ring == null || ring === steps[at - 1]?.ring || crowded) return;
    canvas.line([[xOf(at), 0], [xOf(at), bottom]], "rule", { width: 0.05 });
    canvas.text(ring, (labelled = xOf(at)), bottom + 0.7);
  });
  canvas.line([[x(0), 0], [x(0), bottom]], "faint", { width: 0.05 });
  canvas.text(word("now"), x(0), bottom + 0.7);
  for (const limit of [low, high]) level(limit, "limit");
  for (const caution of cautions) level(caution, "caution", DASHED);
  level(target, "target", DOTTED);
  for (const value of [low, 0, high]) canvas.text(Math.round(value), left - 0.3, y(value), { align: "right" });

  for (const [station, each] of shown) {
    const line = steps.flatMap((step, at) => {
      const point = step[each.channel] == null ? null : [xOf(at), y(step[each.channel])];
      return step.ring - steps[at - 1]?.ring > 1 ? [null, point] : [point];
    });
    canvas.line(line, station, { width: 0.15 });
    if (each.level == null || each.forecast.at(-1) == null) continue;
    const ahead = (series) => [each.level, ...series].map((value, step) => [x(step), y(value)]);
    canvas.area([...ahead(each.lower), ...ahead(each.upper).reverse()], station);
    canvas.line(ahead(each.forecast), station, { width: 0.15, dash: DOTTED });
    canvas.marker(x(0), y(each.level), SYMBOLS[station], station, 0.32);
  }
}
