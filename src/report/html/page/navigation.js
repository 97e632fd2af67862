// Keeps the view in the page's address, so that Back works and a view can be sent to a colleague.

/** @import { Pick } from './picks.js' */
/** @import { Timeline } from './timeline.js' */
/** @typedef {{ names: string[], current: () => string, open: (name: string) => void }} Tabs */

/** Browsers limit how often the address may change, and zooming would exceed that. */
const SETTLING_MS = 200;

/**
 * @param {string | null} text
 * @returns {[number, number] | undefined}
 */
function pair(text) {
  const [first, second] = text?.split('_').map(Number) ?? [];
  return Number.isFinite(first) && Number.isFinite(second) ? [first, second] : undefined;
}

/**
 * @param {string | null} text
 * @returns {Pick | undefined} Nothing for an address that was cut short or mistyped
 */
function parsePick(text) {
  try {
    const pick = JSON.parse(text ?? '');
    return pick instanceof Object ? pick : undefined;
  } catch {
    return undefined;
  }
}

export class Navigation {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    /** @type {Tabs} */
    this.tabs = { names: [], current: () => '', open: () => {} };
    /** The line that the source tab is at. */
    this.sourceLine = '';
    this.timer = 0;
  }

  /**
   * Shows what the address says, once the page is in the document.
   * @param {Tabs} tabs
   * @returns {void}
   */
  start(tabs) {
    this.tabs = tabs;
    this.timeline.onChange = () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => history.replaceState(null, '', this.address()), SETTLING_MS);
    };
    addEventListener('popstate', () => this.restore());
    const unfinished = this.timeline.trace.rows.find((row) => row.track.style === 'unfinished');
    if (location.hash) {
      this.restore();
    } else if (unfinished) {
      tabs.open('Timeline');
      this.timeline.reveal({ row: unfinished, index: 0 }, true);
    }
  }

  /** @returns {string} */
  address() {
    const { view, trace, search, pick } = this.timeline;
    const state = new URLSearchParams({ tab: this.tabs.current(), view: `${Math.round(view.from)}_${Math.round(view.to)}` });
    if (search.value) state.set('search', search.value);
    if (pick) state.set('pick', JSON.stringify(pick));
    if (view.selected) state.set('event', `${trace.rows.indexOf(view.selected.row)}_${view.selected.index}`);
    if (view.range) state.set('stretch', view.range.map(Math.round).join('_'));
    if (this.sourceLine) state.set('line', this.sourceLine);
    return `#${state}`;
  }

  /** @returns {void} */
  restore() {
    const { timeline, tabs } = this;
    const state = new URLSearchParams(location.hash.slice(1));
    tabs.open(tabs.names.find((name) => name === state.get('tab')) ?? tabs.names[0]);
    const pick = parsePick(state.get('pick'));
    if (pick) timeline.highlightPick(pick);
    else timeline.find(state.get('search') ?? '');
    const [rowIndex, index] = pair(state.get('event')) ?? [-1, 0];
    const row = timeline.trace.rows[rowIndex];
    const stretch = pair(state.get('stretch'));
    if (row?.starts[index] !== undefined) timeline.reveal({ row, index }, false);
    else if (stretch && stretch[0] < stretch[1]) timeline.sumUp(stretch);
    else timeline.select(undefined);
    timeline.show(...(pair(state.get('view')) ?? timeline.trace.data.span));
    this.sourceLine = state.get('line') ?? '';
    this.sourceRow(this.sourceLine)?.focus();
  }

  /**
   * Changes the view, as one step of the browser's history.
   * @param {string} tab
   * @param {() => void} change
   * @returns {void}
   */
  go(tab, change = () => {}) {
    history.replaceState(null, '', this.address());
    this.tabs.open(tab);
    change();
    if (this.address() !== location.hash) history.pushState(null, '', this.address());
  }

  /**
   * @param {Pick} pick
   * @returns {void}
   */
  events(pick) {
    this.go('Timeline', () => {
      this.timeline.select(undefined);
      this.timeline.highlightPick(pick);
      this.timeline.step(1);
      this.timeline.canvas.focus();
    });
  }

  /**
   * @param {number} from
   * @param {number} to
   * @returns {void}
   */
  time(from, to) {
    this.go('Timeline', () => this.timeline.show(from, to));
  }

  /**
   * Selects a step, or the longest of its neighbours where the page does not have each.
   * @param {number} index
   * @returns {void}
   */
  step(index) {
    const { indices, starts, lengths, group } = this.timeline.trace.data.steps;
    const at = indices.findIndex((known) => Math.floor(known / group) === Math.floor(index / group));
    if (at < 0) return;
    this.go('Timeline', () => {
      this.timeline.find('');
      this.timeline.show(starts[at] - lengths[at] / 4, starts[at] + 1.25 * lengths[at]);
      this.timeline.sumUp([starts[at], starts[at] + lengths[at]]);
      this.timeline.canvas.focus();
    });
  }

  /**
   * @param {string} key
   * @returns {HTMLElement | undefined}
   */
  sourceRow(key) {
    return [...document.querySelectorAll('tr')].find((row) => row.dataset.line === key);
  }

  /**
   * @param {string} key
   * @returns {boolean} Whether the page has that line's text
   */
  line(key) {
    const row = this.sourceRow(key);
    if (!row) return false;
    this.go('Source', () => {
      this.sourceLine = key;
      row.focus();
    });
    return true;
  }
}
