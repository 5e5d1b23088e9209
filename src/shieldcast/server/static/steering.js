// The jack ring, looking in the direction of drive, and the advice in words.
import { byId, nonBreaking, setText, shrinkToFit, translated, word } from "./text.js";

const SLIGHT = 2; // A group that is within this many bar of its setting gets no arrow.

/** Show the advice, or why there is none. Return it only if it may be followed. */
export function showSteering({ state, advice, lost }) {
  const withheld = lost ? word("offline") : translated(state.withheld);
  const steering = withheld ? null : advice?.steering;
  const reason = withheld || (advice ? advice.remarks.map(translated).at(-1) : word("waiting"));
  const sentence = steering ? translated(steering.sentence) : word("withheld", reason ?? "");
  const usable = steering && steering.answer !== "none" ? steering : null;
  // The first sentence says what to do, and is the one to be read from afar.
  const [, first, rest] = nonBreaking(sentence).match(/^(.*?(?:\.(?= )|。|$))(.*)$/s);
  setText(byId("advice"), first);
  setText(byId("thrust"), usable?.centre ? nonBreaking(thrust(usable)) : "");
  setText(byId("outcome"), rest.trim());
  setText(byId("jacks-title"), word("pressures", state.panel.unit));
  byId("steering").classList.toggle("withheld", !usable);
  byId("decide-steering").hidden = !usable;
  shrinkToFit(byId("sentence"), 70);
  return usable;
}

const listed = (items) => items.reduce((first, rest) => word("list", first, rest));

/** Say where the thrust acts and what the strokes should do, as the report does. */
function thrust({ centre: { horizontal, vertical }, stroke_difference }) {
  const radii = Math.hypot(horizontal, vertical).toFixed(2);
  const hour = (Math.round((6 * Math.atan2(horizontal, vertical)) / Math.PI) + 12) % 12 || 12;
  const gains = Object.entries(stroke_difference)
    .filter(([, by]) => Math.abs(by) >= 0.5)
    .map(([plane, by]) => word(`${plane} stroke ${Math.sign(by)}`, Math.round(Math.abs(by))));
  const strokes = gains.length ? listed(gains) : word("even");
  return `${Number(radii) ? word("centre", radii, hour) : word("centred")} ${word("strokes", strokes)}`;
}

/** Write a pressure in the panel's unit, to the nearest bar, or to a tenth if it is such a setting. */
function onPanel(bar, panel, exact = false) {
  const decimals = Math.max(Math.ceil(Math.log10(panel.bar) - 1e-9), 0);
  return (bar / panel.bar).toFixed(decimals + (exact && panel.bar >= 1 && Math.round(10 * bar) % 10 !== 0));
}

export function drawJacks(canvas, { jack_bearings, readings, panel }, steering) {
  const groups = Object.entries(jack_bearings).map(([name, degrees]) => ({
    number: Number(name.split("_").at(-1)),
    bearing: (degrees * Math.PI) / 180,
    now: readings[name],
  }));
  if (!groups.length) return canvas.placeholder(word("no readings"));
  const [cx, cy] = [canvas.width / 2, canvas.height / 2];
  const outer = Math.min(cx, cy) - 0.1;
  const [radius, thickness] = [0.69 * outer, 0.62 * outer];
  const unit = (outer / 10) * Math.min(1, 6 / groups.length);

  for (const { number, bearing, now } of groups) {
    const apart = groups.filter((other) => other.number !== number).map((other) => Math.acos(Math.cos(other.bearing - bearing)));
    const half = Math.min(Math.PI, ...apart) / 2 - 0.02;
    const setting = steering?.answer === "change" && steering.groups.find(({ group }) => group === number);
    const [x, y] = [cx + radius * Math.sin(bearing), cy - radius * Math.cos(bearing)];
    canvas.arc(cx, cy, radius, bearing - half, bearing + half, "wash", thickness);
    canvas.text(word("group", number), x, y - 1.9 * unit, { size: 0.9 * unit });
    const reading = now == null ? "–" : onPanel(now, panel);
    canvas.text(reading, x, y - 0.4 * unit, { colour: "ink", size: fitting(reading, 1.8 * unit), weight: 600 });
    if (!setting) continue;
    const { advised } = setting;
    // Pressures fall away at a standstill, when every arrow would point up.
    const way = now == null || readings.advance_speed < 1 || Math.abs(advised - now) < SLIGHT ? "→" : advised > now ? "▲" : "▼";
    const text = way + onPanel(advised, panel, advised !== setting.now);
    canvas.text(text, x, y + 1.45 * unit, { colour: "head", size: fitting(text, 1.7 * unit), weight: 800 });
  }
  if (steering) drawHub(canvas, cx, cy, outer, steering);
}

/** Return a smaller size for a figure too long for its group, as one in kPa is. */
const fitting = (text, size) => size * Math.min(1, 4.4 / text.length);

/** Draw the kind of advice in the middle of the jack ring, whose radius is `outer`. */
function drawHub(canvas, cx, cy, outer, { answer, direction, hold }) {
  const bold = { colour: "head", size: 0.08 * outer, weight: 800 };
  if (answer === "direction" && (direction.horizontal || direction.vertical)) return drawTurn(canvas, cx, cy, outer, direction);
  if (answer === "change") {
    canvas.text(word("now"), cx, cy - 0.23 * outer, { colour: "ink", size: 0.08 * outer });
    canvas.text(`▲▼ ${word("set to")}`, cx, cy - 0.12 * outer, bold);
  } else canvas.text(word(answer === "direction" ? "hold course" : "leave it"), cx, cy - 0.12 * outer, bold);
  const rings = Number(hold.toFixed(2));
  canvas.text(word("hold"), cx, cy + 0.04 * outer, { size: 0.09 * outer });
  canvas.text(word(rings > 1 ? "many rings" : "rings", rings), cx, cy + 0.17 * outer, { colour: "ink", size: 0.13 * outer, weight: 700 });
}

/** Draw an arrow the way to turn, and mark the rim on the other side, which needs more thrust. */
function drawTurn(canvas, cx, cy, outer, direction) {
  const bearing = Math.atan2(direction.horizontal, direction.vertical);
  const [sin, cos] = [Math.sin(bearing), Math.cos(bearing)];
  const outline = [[0, 0.17], [0.14, 0.01], [0.05, 0.01], [0.05, -0.17], [-0.05, -0.17], [-0.05, 0.01], [-0.14, 0.01]];
  const arrow = outline.map(([across, along]) => [cx + outer * (along * sin + across * cos), cy - outer * (0.08 + along * cos - across * sin)]);
  canvas.area(arrow, "head", 1);
  const ways = Object.entries(direction).filter(([, by]) => by).map(([plane, by]) => word(`${plane} turn ${by}`));
  canvas.text(listed(ways), cx, cy + 0.19 * outer, { colour: "head", size: 0.09 * outer, weight: 800 });
  canvas.arc(cx, cy, 0.985 * outer, bearing + 0.75 * Math.PI, bearing + 1.25 * Math.PI, "head", 0.035 * outer);
}
