// The uplift expected of the coming rings, the target line that makes up for it, and the grouting.
import { DOTTED, scale } from "./canvas.js";
import { byId, setText, translated, word } from "./text.js";

export function showGrouting(uplift, lost) {
  setText(byId("grouting"), translated(uplift?.reason));
  const change = uplift?.decision === "change grouting";
  byId("grouting").classList.toggle("change", change);
  byId("decide-grouting").hidden = !change || lost;
}

export function drawUplift(canvas, uplift) {
  if (!uplift) return canvas.placeholder(word("no uplift"));
  const rings = uplift.rings.length ? uplift.rings : uplift.outlook.rings;
  const { limit } = uplift.outlook;
  const [left, right, bottom] = [2.3, canvas.width - 6.2, canvas.height - 1.2];
  const x = scale(0, Math.max(rings.length - 1, 1), left, right);
  const values = [0, limit, ...rings.flatMap((ring) => [ring.lower, ring.upper, ring.target ?? 0])];
  const y = scale(Math.min(...values) - 5, Math.max(...values), bottom, 0.5);
  const series = (key) => rings.map((ring, at) => [x(at), y(ring[key])]);

  canvas.area([...series("lower"), ...series("upper").reverse()], "head");
  for (const [value, colour] of [[0, "faint"], [limit, "limit"]]) {
    canvas.line([[left, y(value)], [right, y(value)]], colour, { width: 0.08 });
    canvas.text(value, left - 0.3, y(value), { align: "right" });
  }
  canvas.text(word("ring", rings[0].ring), left, bottom + 0.7, { align: "left" });
  canvas.text(rings.at(-1).ring, right, bottom + 0.7, { align: "right" });
  for (const [key, name, colour, dash, top] of [["forecast", "uplift", "head", [], 0.6], ["target", "target", "target", DOTTED, canvas.height - 2.4]]) {
    if (rings[0][key] == null) continue;
    const next = Math.round(rings[0][key]);
    canvas.line(series(key), colour, { width: 0.2, dash });
    canvas.text(word(name), right + 0.6, top, { colour, align: "left" });
    canvas.text(`${next > 0 ? "+" : next < 0 ? "−" : ""}${Math.abs(next)}`, right + 0.6, top + 1.4, { colour, size: 1.8, weight: 700, align: "left" });
  }
}
