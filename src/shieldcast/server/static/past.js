// The latest steps. Each state adds one; if any were skipped, the server's own list is fetched.

const KEPT = 240;
const FETCH_MS = 2000;

const isAfter = (step, other) => (step.time && other.time ? step.time > other.time : step.ring > other.ring);

export class Past {
  steps = [];
  #seen = NaN;
  #whole = false;
  #fetched = -Infinity;

  take(outlook) {
    if (!outlook) return;
    if (outlook.steps_seen !== this.#seen) {
      this.#whole &&= outlook.steps_seen === this.#seen + 1;
      this.#seen = outlook.steps_seen;
      const readings = outlook.channels.map((each) => [each.channel, each.age ? null : each.level]);
      this.steps.push({ time: outlook.time, ring: outlook.ring, ...Object.fromEntries(readings) });
      if (this.steps.length > KEPT) this.steps.shift();
    }
    if (!this.#whole && performance.now() - this.#fetched > FETCH_MS) {
      this.#whole = true;
      this.#fetched = performance.now();
      this.#fetch().catch(() => (this.#whole = false));
    }
  }

  async #fetch() {
    const { time, ring, readings } = await (await fetch("/api/recent")).json();
    const steps = time.map((_, at) => ({ time: time[at], ring: ring[at] }));
    for (const [name, values] of Object.entries(readings)) values.forEach((value, at) => (steps[at][name] = value));
    if (steps.length) this.steps = [...steps, ...this.steps.filter((step) => isAfter(step, steps.at(-1)))].slice(-KEPT);
  }
}
