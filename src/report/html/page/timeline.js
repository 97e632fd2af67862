// The timeline's state, and the elements around its canvas.

import { describeSlice } from 'page/details.js';
import { button, element, legend } from 'page/dom.js';
import { AXIS_HEIGHT, ROW_HEIGHT, paint } from 'page/paint.js';
import { matcher } from 'page/picks.js';
import { describeRange } from 'page/selection.js';
import { countText, timeText } from 'page/units.js';

/** @import { Slice, Trace } from './slices.js' */
/** @import { Matcher, Pick } from './picks.js' */

const NARROWEST_NS = 50;
const HELP =
  'Wheel or W and S zoom. Shift-drag, or A and D, pan. Drag, or R, gives the tables of a stretch. Arrow keys select, F zooms to the selection, and 0 shows all.';

export class Timeline {
  /** @param {Trace} trace */
  constructor(trace) {
    const { span, processes, grain } = trace.data;
    this.trace = trace;
    /** @type {import('./paint.js').View} */
    this.view = { from: span[0], to: Math.max(span[1], span[0] + NARROWEST_NS), scroll: 0, placed: [], isSearching: false };
    this.folded = processes.map((_, index) => processes.length > 2 && index > 0);
    this.isPending = false;
    /** @type {Pick | undefined} What is highlighted, unless that is a search's result. */
    this.pick = undefined;
    /** @type {() => void} */
    this.onChange = () => {};
    this.canvas = element('canvas', { tabindex: '0', role: 'application', 'aria-label': `Timeline. ${HELP}` });
    this.labels = element('div', { class: 'labels' });
    this.scroller = element('div', { class: 'scroller' }, this.labels, this.canvas);
    this.search = element('input', { type: 'search', placeholder: 'Search events ( / )', 'aria-label': 'Search events' });
    this.found = element('output');
    this.tip = element('div', { class: 'tip', role: 'tooltip', hidden: '' });
    this.details = element('div', { class: 'card details', 'aria-live': 'polite' });
    const styles = new Set(trace.data.kinds.map((kind) => kind.style)).add('idle');
    /** @type {[string, string][]} */
    const names = [
      ['construct', 'Construct'], ['operation', 'Runtime'], ['kernel', 'Kernel'], ['to', 'To GPU'], ['from', 'From GPU'], ['copy', 'Other copy'],
      ['marker', 'Marker'], ['mpi', 'MPI'], ['parallel', 'Parallel region'], ['sample', 'Sample'], ['paging', 'Paging'],
      ['unfinished', 'Submitted and not finished'], ['gap', trace.data.report.part ? 'Left out' : 'Not recorded'], ['idle', styles.has('unfinished') ? 'No finished kernel' : 'No kernel'],
    ];
    const coarse = `There are too many events for one page, so those within ${timeText(grain)} are merged here. The tables are exact. For detail, make a page of a part, with --steps, or --from and --to.`;
    const tools = [
      button('Previous', () => this.step(-1)),
      button('Next', () => this.step(1)),
      this.found,
      element('span', { class: 'spacer' }),
      button('Zoom in', () => this.zoom(0.5)),
      button('Zoom out', () => this.zoom(2)),
      button('Show all', () => this.show(...span)),
    ];
    this.root = element(
      'div',
      {},
      ...(grain ? [element('p', { class: 'banner' }, coarse)] : []),
      element('div', { class: 'card' }, element('div', { class: 'tools' }, this.search, ...tools), this.scroller, legend(names.filter(([style]) => styles.has(style)))),
      this.details,
      this.tip,
    );
    this.scroller.addEventListener('scroll', () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
    this.layOut();
    this.select(undefined);
  }

  /**
   * A folded process shows only its kernels.
   * @returns {void}
   */
  layOut() {
    let top = 0;
    this.view.placed = [];
    this.labels.replaceChildren();
    this.trace.tracks.forEach((rows, index) => {
      const { process, name, style } = rows[0].track;
      if (this.trace.data.tracks[index - 1]?.process !== process) {
        /** @type {() => void} */
        const fold = () => {
          this.folded[process] = !this.folded[process];
          this.layOut();
          document.getElementById(`process-${process}`)?.focus();
        };
        this.labels.append(button(this.trace.data.processes[process].name, fold, { id: `process-${process}`, 'aria-expanded': String(!this.folded[process]) }));
        top += ROW_HEIGHT + 4;
      }
      const [first, last] = this.trace.data.span;
      if (this.folded[process] && style !== 'kernel' && style !== 'unfinished') return;
      if (style === 'gap' && rows[0].busyUntil(last) === rows[0].busyUntil(first)) return;
      this.labels.append(element('div', { title: name, style: `height: ${rows.length * ROW_HEIGHT + 4}px` }, name));
      for (const [depth, row] of rows.entries()) this.view.placed.push({ row, top: top + 2 + depth * ROW_HEIGHT });
      top += rows.length * ROW_HEIGHT + 4;
    });
    this.scroller.style.setProperty('--height', `min(54vh, ${AXIS_HEIGHT + top + 2}px)`);
    this.redraw();
  }

  /** @returns {void} */
  redraw() {
    this.onChange();
    if (this.isPending) return;
    this.isPending = true;
    requestAnimationFrame(() => {
      const start = performance.now();
      this.isPending = false;
      this.view.scroll = this.scroller.scrollTop;
      if (this.canvas.clientWidth) paint(this.canvas, this.trace, this.view);
      Object.assign(this.canvas.dataset, { from: this.view.from, to: this.view.to, paintedIn: performance.now() - start });
    });
  }

  /**
   * @param {number} from
   * @param {number} to
   * @returns {void}
   */
  show(from, to) {
    const [first, last] = this.trace.data.span;
    const width = Math.max(NARROWEST_NS, Math.min(to - from, last - first));
    this.view.from = Math.max(first, Math.min(from, last - width));
    this.view.to = this.view.from + width;
    this.redraw();
  }

  /**
   * @param {number} factor
   * @param {number} around The time that stays in its place
   * @returns {void}
   */
  zoom(factor, around = (this.view.from + this.view.to) / 2) {
    const { from, to } = this.view;
    const scale = Math.max(factor, NARROWEST_NS / (to - from));
    this.show(around - (around - from) * scale, around + (to - around) * scale);
  }

  /**
   * @param {number} share Of the width in view
   * @returns {void}
   */
  pan(share) {
    const shift = (this.view.to - this.view.from) * share;
    this.show(this.view.from + shift, this.view.to + shift);
  }

  /**
   * @param {Slice | undefined} slice
   * @returns {void}
   */
  select(slice) {
    Object.assign(this.view, { selected: slice, range: undefined });
    this.details.replaceChildren(...(slice ? describeSlice(this.trace, slice, false) : [element('p', { class: 'muted' }, HELP)]));
    this.redraw();
  }

  /**
   * @param {[number, number]} range
   * @returns {void}
   */
  sumUp(range) {
    Object.assign(this.view, { selected: undefined, range });
    this.details.replaceChildren(...describeRange(this.trace, range, (slice) => this.reveal(slice, true)));
    this.redraw();
  }

  /**
   * Selects a slice, and brings it into view with what issued it.
   * @param {Slice} slice
   * @param {boolean} zooms
   * @returns {void}
   */
  reveal(slice, zooms) {
    const { row, index } = slice;
    if (this.folded[row.track.process] && (zooms || !this.view.placed.some((place) => place.row === row))) {
      this.folded[row.track.process] = false;
      this.layOut();
    }
    const top = this.view.placed.find((place) => place.row === row)?.top ?? 0;
    const room = this.scroller.clientHeight - AXIS_HEIGHT - ROW_HEIGHT;
    this.scroller.scrollTop = Math.min(top, Math.max(this.scroller.scrollTop, top - room));
    const start = row.starts[index] - row.waits[index];
    const end = row.ends[index];
    const width = zooms ? Math.max(3 * (end - start), 2000) : this.view.to - this.view.from;
    if (zooms || end < this.view.from || start > this.view.to) this.show((start + end - width) / 2, (start + end + width) / 2);
    this.select(slice);
  }

  /**
   * @param {string} text
   * @returns {void}
   */
  find(text) {
    const words = text.trim().toLowerCase();
    this.search.value = text;
    this.pick = undefined;
    this.highlight(words ? (kind) => [kind.name, kind.variable, kind.place].some((own) => own?.toLowerCase().includes(words)) : undefined);
  }

  /**
   * @param {Pick} pick
   * @returns {void}
   */
  highlightPick(pick) {
    this.search.value = '';
    this.pick = pick;
    this.highlight(matcher(pick, this.trace.data));
  }

  /**
   * @param {Matcher | undefined} isWanted
   * @returns {void}
   */
  highlight(isWanted) {
    const count = this.trace.mark(isWanted ?? (() => false));
    this.view.isSearching = Boolean(isWanted);
    this.found.textContent = isWanted ? `${countText(count)} found` : '';
    this.redraw();
  }

  /**
   * To the next highlighted slice, or the one before, and round at the end.
   * @param {number} direction
   * @returns {void}
   */
  step(direction) {
    const { selected } = this.view;
    const outside = -direction * Number.MAX_SAFE_INTEGER;
    const slice = this.trace.nextMarked(selected ? selected.row.starts[selected.index] : outside, direction) ?? this.trace.nextMarked(outside, direction);
    if (slice) this.reveal(slice, true);
  }
}
