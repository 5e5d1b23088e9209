// Accepts or withdraws doubted readings. The buttons stay off until the page has been drawn again.
import { order } from "./requests.js";

const buttons = document.querySelectorAll("[data-verdict]");
const enable = (on) => buttons.forEach((button) => (button.disabled = !on));

for (const button of buttons) {
  button.addEventListener("click", async () => {
    const row = button.closest("[data-doubt]");
    if (!confirm(`${button.textContent}: ${row.children[1].innerText}`)) return;
    enable(false);
    if (await order(`/api/doubts/${button.dataset.verdict}`, { id: row.dataset.doubt })) location.reload();
    else enable(true);
  });
}
