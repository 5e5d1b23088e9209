// One plane's recent readings, running on into the forecast and its band.
import { DASHED, DOTTED, SYMBOLS, scale } from "./pen.js";
import { word } from "./words.js";

const HORIZONS_BACK = 8;

export function drawTrend(pen, plane, { corridors, outlook }, channels, past) {
  const shown = ["tail", "head"].map((station) => [station, channels[`${station}_${plane}`]]).filter(([, each]) => each);
  if (!shown.length || !outlook) return pen.blank(word(shown.length ? "no forecast" : "no readings"));
  const back = HORIZONS_BACK * outlook.horizon;
  const steps = past.slice(-back - 1);
  const { low, high, cautions, target } = corridors[plane];
  const values = shown.flatMap(([, each]) => [...steps.map((step) => step[each.channel]), ...each.lower, ...each.upper]);
  const reach = 1.1 * Math.max(-low, high, ...values.map((value) => Math.abs(value ?? 0)));
  const [left, right, bottom] = [2.3, pen.width - 0.2, pen.height - 1.3];
  const x = scale(-back, outlook.horizon, left, right);
  const y = scale(-reach, reach, bottom, 0.2);
  const place = (at) => x(at + 1 - steps.length);
  const level = (value, colour, dash) => pen.line([[left, y(value)], [right, y(value)]], colour, { dash });

  let labelled = -Infinity;
  steps.forEach(({ ring }, at) => {
    const crowded = place(at) - labelled < 3 || x(0) - place(at) < 2.5;
    if (ring == null || ring === steps[at - 1]?.ring || crowded) return;
    pen.line([[place(at), 0], [place(at), bottom]], "rule", { width: 0.05 });
    pen.text(ring, (labelled = place(at)), bottom + 0.7);
  });
  pen.line([[x(0), 0], [x(0), bottom]], "faint", { width: 0.05 });
  pen.text(word("now"), x(0), bottom + 0.7);
  for (const limit of [low, high]) level(limit, "limit");
  for (const caution of cautions) level(caution, "caution", DASHED);
  level(target, "target", DOTTED);
  for (const value of [low, 0, high]) pen.text(Math.round(value), left - 0.3, y(value), { align: "right" });

  for (const [station, each] of shown) {
    const line = steps.flatMap((step, at) => {
      const point = step[each.channel] == null ? null : [place(at), y(step[each.channel])];
      return step.ring - steps[at - 1]?.ring > 1 ? [null, point] : [point];
    });
    pen.line(line, station, { width: 0.15 });
    if (each.level == null || each.forecast.at(-1) == null) continue;
    const ahead = (series) => [each.level, ...series].map((value, step) => [x(step), y(value)]);
    pen.area([...ahead(each.lower), ...ahead(each.upper).reverse()], station);
    pen.line(ahead(each.forecast), station, { width: 0.15, dash: DOTTED });
    pen.mark(x(0), y(each.level), SYMBOLS[station], station, 0.32);
  }
}
