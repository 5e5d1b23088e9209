// The uplift expected of the coming rings, the target line that makes up for it, and the grouting.
import { DOTTED, scale } from "./pen.js";
import { byId, said, word, write } from "./words.js";

export function showGrouting(uplift, lost) {
  write(byId("grouting"), said(uplift?.reason));
  const change = uplift?.decision === "change grouting";
  byId("grouting").classList.toggle("change", change);
  byId("decide-grouting").hidden = !change || lost;
}

export function drawUplift(pen, uplift) {
  if (!uplift) return pen.blank(word("no uplift"));
  const rings = uplift.rings.length ? uplift.rings : uplift.outlook.rings;
  const { limit } = uplift.outlook;
  const [left, right, bottom] = [2.3, pen.width - 6.2, pen.height - 1.2];
  const x = scale(0, Math.max(rings.length - 1, 1), left, right);
  const values = [0, limit, ...rings.flatMap((ring) => [ring.lower, ring.upper, ring.target ?? 0])];
  const y = scale(Math.min(...values) - 5, Math.max(...values), bottom, 0.5);
  const series = (key) => rings.map((ring, at) => [x(at), y(ring[key])]);

  pen.area([...series("lower"), ...series("upper").reverse()], "head");
  for (const [value, colour] of [[0, "faint"], [limit, "limit"]]) {
    pen.line([[left, y(value)], [right, y(value)]], colour, { width: 0.08 });
    pen.text(value, left - 0.3, y(value), { align: "right" });
  }
  pen.text(word("ring", rings[0].ring), left, bottom + 0.7, { align: "left" });
  pen.text(rings.at(-1).ring, right, bottom + 0.7, { align: "right" });
  for (const [key, name, colour, dash, top] of [["forecast", "uplift", "head", [], 0.6], ["target", "target", "target", DOTTED, pen.height - 2.4]]) {
    if (rings[0][key] == null) continue;
    const next = Math.round(rings[0][key]);
    pen.line(series(key), colour, { width: 0.2, dash });
    pen.text(word(name), right + 0.6, top, { colour, align: "left" });
    pen.text(`${next > 0 ? "+" : next < 0 ? "−" : ""}${Math.abs(next)}`, right + 0.6, top + 1.4, { colour, size: 1.8, weight: 700, align: "left" });
  }
}
