// Refits and rolls back, and keeps the page up to date while a model is fitted or tried.
import { submit } from "./requests.js";

const REFRESH_MS = 5000;

for (const button of document.querySelectorAll("[data-post]")) {
  button.addEventListener("click", async () => {
    if ("confirm" in button.dataset && !confirm(button.textContent)) return;
    // The state takes a moment to show the change.
    if (await submit(button.dataset.post)) setTimeout(() => location.reload(), 1200);
  });
}
if (document.querySelector("[data-post]:disabled")) setTimeout(() => location.reload(), REFRESH_MS);
