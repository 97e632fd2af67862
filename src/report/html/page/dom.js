// Builds elements. Strings only ever become text nodes, so nothing from a trace is taken for markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 * @returns {SVGElement}
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * @param {string} text
 * @param {() => void} act
 * @param {Record<string, string>} attributes
 * @returns {HTMLButtonElement}
 */
export function button(text, act, attributes = {}) {
  const made = element('button', { type: 'button', ...attributes }, text);
  made.addEventListener('click', act);
  return made;
}

/**
 * @param {string} title
 * @param {(Node | string)[]} children
 * @returns {HTMLElement}
 */
export function card(title, ...children) {
  return element('section', { class: 'card' }, element('h2', {}, title), ...children);
}

/**
 * What is between backquotes is set as code.
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function prose(text) {
  return text.split('`').map((part, index) => (index % 2 ? element('code', {}, part) : part));
}

/**
 * @param {[string, string][]} entries Each one's style and name
 * @returns {HTMLElement}
 */
export function legend(entries) {
  const items = entries.map(([style, name]) => element('li', {}, element('i', { style: `background: var(--${style})` }), name));
  return element('ul', { class: 'legend' }, ...items);
}

/**
 * @param {string[]} notes
 * @returns {HTMLElement[]}
 */
export function notesCard(notes) {
  return notes.length ? [card('Notes', element('ul', {}, ...notes.map((note) => element('li', {}, ...prose(note)))))] : [];
}

/**
 * Sizes a canvas for the screen's pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @returns {{ pen: CanvasRenderingContext2D, colour: (name: string) => string }}
 */
export function prepareCanvas(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const computed = getComputedStyle(canvas);
  /** @type {Record<string, string>} */
  const known = {};
  return { pen, colour: (name) => (known[name] ??= computed.getPropertyValue(`--${name}`)) };
}
