// Alarms and sensor health. A row is kept while its alarm lasts, so no button moves under a finger.
import { submit } from "./requests.js";
import { byId, nonBreaking, setList, setText, shrinkToFit, translated, word } from "./text.js";

const rows = new Map();

function rowOf(key) {
  if (!rows.has(key)) {
    const row = byId("alarm").content.firstElementChild.cloneNode(true);
    row.dataset.key = key;
    row.querySelector("button").addEventListener("click", () => submit("/api/alarms/acknowledge", { key }));
    rows.set(key, row);
  }
  return rows.get(key);
}

export function showAlarms({ alarms, health, watching }, lost) {
  const list = byId("alarms");
  for (const [key, row] of rows) {
    if (alarms.some((alarm) => alarm.key === key)) continue;
    row.remove();
    rows.delete(key);
  }
  alarms.forEach((alarm, at) => {
    const row = rowOf(alarm.key);
    const [level, button, finding, action] = row.children;
    if (list.children[at] !== row) list.insertBefore(row, list.children[at] ?? null);
    row.className = alarm.acknowledged ? `${alarm.level} seen` : alarm.level;
    button.disabled = alarm.acknowledged;
    setText(level, `${word(alarm.level)} ${alarm.since.slice(11, 16)}`);
    setText(button, word(alarm.acknowledged ? "acknowledged" : "acknowledge"));
    setText(finding, nonBreaking(translated(alarm.finding)));
    setText(action, translated(alarm.action));
  });
  const counts = ["red", "yellow"].map((level) => [level, alarms.filter((alarm) => alarm.level === level).length]);
  setText(byId("alarm-count"), counts.flatMap(([level, count]) => (count ? `${word(level)} ${count}` : [])).join("\u2003"));
  byId("no-alarms").hidden = lost || alarms.length > 0 || !watching;
  byId("position-unknown").hidden = lost || alarms.length > 0 || watching;

  const concerns = lost ? [word("offline")] : health.map(({ sentence }) => translated(sentence));
  setList(byId("health"), concerns.length ? concerns.map((text) => `◆ ${text}`) : [word("sound")]);
  byId("health").classList.toggle("faulty", concerns.length > 0);
  shrinkToFit(list, 85);
}
