// The view along the tunnel. Its scale comes from the limits alone, so it never moves.
import { DASHED, DOTTED, SYMBOLS, scale } from "./canvas.js";
import { word } from "./text.js";

const box = (left, top, right, bottom) => [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]];

export function drawBullseye(canvas, { corridors: { horizontal, vertical }, hard_limit }, channels) {
  const edge = Math.max(hard_limit, -horizontal.low, horizontal.high, -vertical.low, vertical.high);
  const reach = 1.08 * edge;
  const [cx, cy] = [canvas.width / 2, canvas.height / 2];
  const half = Math.min(cx, cy) - 1.1;
  const clamp = (value) => Math.max(-reach, Math.min(reach, value));
  const [across, up] = [scale(0, reach, cx, cx + half), scale(0, reach, cy, cy - half)];
  const [x, y] = [(value) => across(clamp(value)), (value) => up(clamp(value))];

  canvas.line(box(x(-edge), y(edge), x(edge), y(-edge)), "rule");
  canvas.line([[x(-reach), cy], [x(reach), cy], null, [cx, y(-reach)], [cx, y(reach)]], "faint", { width: 0.07 });
  canvas.text(`${word("high")} ${edge}`, cx, cy - half - 0.5);
  canvas.text(`${word("low")} ${edge}`, cx, cy + half + 0.6);
  canvas.text(`${word("left")} ${edge}`, x(-edge) + 0.2, cy - 0.7, { align: "left" });
  canvas.text(`${word("right")} ${edge}`, x(edge) - 0.2, cy - 0.7, { align: "right" });

  const [tx, ty] = [x(horizontal.target), y(vertical.target)];
  const [[left, right], [low, high]] = [horizontal.cautions, vertical.cautions];
  canvas.line(box(x(horizontal.low), y(vertical.high), x(horizontal.high), y(vertical.low)), "limit", { width: 0.16 });
  canvas.line(box(x(left), y(high), x(right), y(low)), "caution", { width: 0.16, dash: DASHED });
  canvas.line([[tx - 1, ty], [tx + 1, ty], null, [tx, ty - 1], [tx, ty + 1]], "target", { width: 0.24 });

  const stations = ["tail", "head"]
    .map((station) => [station, channels[`${station}_horizontal`], channels[`${station}_vertical`]])
    .filter(([, h, v]) => h?.now != null && v?.now != null);
  if (!stations.length) return canvas.text(word("no readings"), cx, cy - 0.75 * half, { size: 1.1 });
  if (stations.length > 1) canvas.line(stations.map(([, h, v]) => [x(h.now), y(v.now)]), "faint", { dash: DOTTED });
  for (const [station, h, v] of stations) {
    const here = [x(h.now), y(v.now)];
    if (h.forecast.at(-1) != null && v.forecast.at(-1) != null) {
      const path = h.forecast.map((value, step) => [x(value), y(v.forecast[step])]);
      canvas.area(box(x(h.lower.at(-1)), y(v.upper.at(-1)), x(h.upper.at(-1)), y(v.lower.at(-1))), station);
      canvas.line([here, ...path], station, { width: 0.16 });
      canvas.marker(...path.at(-1), SYMBOLS[station], station, station === "tail" ? 0.9 : 0.7, { open: true });
    }
    // The tail is the larger, so that it shows behind the head.
    canvas.marker(...here, SYMBOLS[station], station, station === "tail" ? 0.62 : 0.45);
    const doubt = h.doubted || v.doubted || [h.state, v.state].includes("unknown") ? "?" : Math.max(Math.abs(h.now), Math.abs(v.now)) > reach ? "!" : "";
    canvas.text(doubt, ...here, { colour: "paper", weight: 800 });
  }
}
