// What the engineer's pages share: figures, printing, and a sign that the next page is on its way.
import { byId, word } from "./text.js";

document.querySelector("[data-print]")?.addEventListener("click", () => print());
document.querySelector("[data-back]")?.addEventListener("click", () => history.back());

const waiting = (on) => Object.assign(byId("notice"), { textContent: word("working"), hidden: !on });
addEventListener("beforeunload", () => waiting(true));
addEventListener("pageshow", () => waiting(false));

async function draw(figure) {
  const { data, layout } = JSON.parse(figure.firstElementChild.textContent);
  const byRing = figure.closest("[data-by-ring]");
  if (byRing) layout.width = Math.max(byRing.clientWidth, layout.width);
  await Plotly.newPlot(figure, data, layout, { displayModeBar: false, showTips: false });
  if (!byRing) return;
  // A double click, which zooms out, begins as a single one.
  let opening;
  figure.on("plotly_click", ({ points }) => {
    clearTimeout(opening);
    opening = setTimeout(() => location.assign(`/ring?ring=${points[0].x}`), 400);
  });
  figure.on("plotly_doubleclick", () => setTimeout(() => clearTimeout(opening)));
}

const figures = document.querySelectorAll("figure");
if (figures.length) {
  const src = new URL("plotly.min.js", import.meta.url);
  document.head.append(Object.assign(document.createElement("script"), { src, onload: () => figures.forEach(draw) }));
}
