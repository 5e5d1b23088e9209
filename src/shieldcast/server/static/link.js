// The event stream. Whether it is alive is judged by this browser's clock alone.

const LOST_SECONDS = 5; // The server speaks every second.

export class Link {
  state = null;
  advice = null;
  #heard = performance.now();
  #source;

  constructor(changed) {
    this.changed = changed;
    this.#open();
    setInterval(() => this.lost && this.#reopen(), 1000 * LOST_SECONDS);
  }

  get silence() {
    return (performance.now() - this.#heard) / 1000;
  }

  get lost() {
    return this.silence > LOST_SECONDS;
  }

  #open() {
    this.#source = new EventSource("/api/events");
    this.#source.addEventListener("advice", ({ data }) => (this.advice = JSON.parse(data)));
    this.#source.addEventListener("state", ({ data }) => {
      this.state = JSON.parse(data);
      this.#heard = performance.now();
      this.changed();
    });
  }

  /** A browser retries neither a stream that was refused nor one whose cable was pulled. */
  #reopen() {
    if (this.#source.readyState === EventSource.CLOSED) {
      fetch("/api/state").then(({ status }) => status === 401 && location.assign("/login"), () => {});
    }
    this.#source.close();
    this.#open();
  }
}
