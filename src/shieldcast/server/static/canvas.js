// Draws on a canvas in rem, so that figures grow with the text, and in the theme's named colours.

export const SYMBOLS = { head: "circle", articulation: "diamond", tail: "square" };
export const DASHED = [0.5, 0.35];
export const DOTTED = [0.15, 0.25];

/** Return a function that maps one span onto another. */
export const scale = (from, to, low, high) => (value) => low + ((value - from) / (to - from)) * (high - low);

export class Canvas {
  constructor(element) {
    this.element = element;
    this.context = element.getContext("2d");
    this.style = getComputedStyle(document.documentElement);
  }

  /** Clear the canvas, and take its present size. */
  clear() {
    const { element, context } = this;
    const [width, height] = [element.clientWidth, element.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (element.width !== width || element.height !== height) Object.assign(element, { width, height });
    this.rem = parseFloat(this.style.fontSize) * devicePixelRatio;
    this.width = width / this.rem;
    this.height = height / this.rem;
    this.colours = {};
    context.clearRect(0, 0, width, height);
    context.textBaseline = "middle";
    context.lineJoin = "round";
    return this;
  }

  /** A null point breaks the line, and a point on its own is a dot. */
  line(points, colour, { width = 0.1, dash = [] } = {}) {
    this.#path(points);
    this.#stroke(colour, width, dash);
    points.forEach((point, at) => point && !points[at - 1] && !points[at + 1] && this.marker(...point, "circle", colour, width));
  }

  area(points, colour, opacity = 0.25) {
    this.#path(points);
    this.context.globalAlpha = opacity;
    this.#fill(colour);
    this.context.globalAlpha = 1;
  }

  /** Angles are in radians, clockwise from the crown. */
  arc(x, y, radius, from, to, colour, width) {
    this.context.beginPath();
    this.context.arc(x * this.rem, y * this.rem, Math.max(radius, 0) * this.rem, from - Math.PI / 2, to - Math.PI / 2);
    this.#stroke(colour, width);
  }

  marker(x, y, symbol, colour, size, { open = false } = {}) {
    const corners = { square: [[-1, -1], [1, -1], [1, 1], [-1, 1]], diamond: [[0, -1.3], [1.3, 0], [0, 1.3], [-1.3, 0]] }[symbol];
    if (corners) this.#path(corners.map(([right, down]) => [x + 0.9 * size * right, y + 0.9 * size * down]));
    else this.arc(x, y, size, 0, 2 * Math.PI, colour, 0.01);
    this.context.closePath();
    if (open) this.#stroke(colour, 0.14);
    else this.#fill(colour);
  }

  text(text, x, y, { colour = "faint", size = 0.85, align = "center", weight = 400 } = {}) {
    const font = `${weight} ${size * this.rem}px ${this.style.fontFamily}`;
    Object.assign(this.context, { font, textAlign: align, fillStyle: this.#colour(colour) });
    this.context.fillText(text, x * this.rem, y * this.rem);
  }

  /** Say why there is nothing to draw. */
  placeholder(text) {
    this.text(text, this.width / 2, this.height / 2, { size: 1.1 });
  }

  #path(points) {
    this.context.beginPath();
    points.forEach((point, at) => point && this.context[points[at - 1] ? "lineTo" : "moveTo"](point[0] * this.rem, point[1] * this.rem));
  }

  #stroke(colour, width, dash = []) {
    Object.assign(this.context, { strokeStyle: this.#colour(colour), lineWidth: width * this.rem });
    this.context.setLineDash(dash.map((length) => length * this.rem));
    this.context.stroke();
  }

  #fill(colour) {
    this.context.fillStyle = this.#colour(colour);
    this.context.fill();
  }

  #colour(name) {
    return (this.colours[name] ??= this.style.getPropertyValue(`--${name}`));
  }
}
