// The timeline's mouse, trackpad and keys.

import { describeSlice } from 'page/details.js';
import { AXIS_HEIGHT, ROW_HEIGHT } from 'page/paint.js';

/** @import { Timeline } from './timeline.js' */

/**
 * @param {Timeline} timeline
 * @returns {void}
 */
function controlByPointer(timeline) {
  const { canvas, view, tip } = timeline;
  /** @type {(event: MouseEvent) => number} */
  const timeAt = (event) => view.from + ((view.to - view.from) * event.offsetX) / canvas.clientWidth;
  /** @type {(event: MouseEvent) => import('./slices.js').Slice | undefined} */
  const sliceAt = (event) => {
    const y = event.offsetY - AXIS_HEIGHT + view.scroll;
    const time = timeAt(event);
    const reach = (3 * (view.to - view.from)) / canvas.clientWidth;
    const row = view.placed.find(({ top }) => event.offsetY > AXIS_HEIGHT && y >= top && y < top + ROW_HEIGHT)?.row;
    const index = row?.nearest(time) ?? -1;
    return row && row.starts[index] - reach <= time && time <= row.ends[index] + reach ? { row, index } : undefined;
  };
  /** @type {{ x: number, time: number, pans: boolean, hasMoved: boolean } | undefined} */
  let drag;
  canvas.addEventListener('pointerdown', (event) => {
    const pans = event.shiftKey || event.button === 1 || event.offsetY < AXIS_HEIGHT || event.pointerType === 'touch';
    drag = { x: event.offsetX, time: timeAt(event), pans, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', (event) => {
    const slice = drag ? undefined : sliceAt(event);
    tip.hidden = !slice;
    if (slice) {
      tip.replaceChildren(...describeSlice(timeline.trace, slice, true));
      tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
      tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4)}px`;
    }
    if (!drag || !(drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 3)) return;
    if (drag.pans) timeline.pan((drag.time - timeAt(event)) / (view.to - view.from));
    else view.range = [Math.max(view.from, Math.min(drag.time, timeAt(event))), Math.min(view.to, Math.max(drag.time, timeAt(event)))];
    timeline.redraw();
  });
  canvas.addEventListener('pointerup', (event) => {
    if (!drag?.hasMoved) timeline.select(sliceAt(event));
    else if (!drag.pans && view.range) timeline.sumUp(view.range);
    drag = undefined;
  });
  canvas.addEventListener('pointerleave', () => (tip.hidden = true));
  canvas.addEventListener('dblclick', () => view.selected && timeline.reveal(view.selected, true));
  /** @type {(event: WheelEvent) => void} */
  const turn = (event) => {
    event.preventDefault();
    const [x, y] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode ? delta * 30 : delta));
    // A pinch comes as a wheel with the control key.
    if (event.shiftKey || Math.abs(x) > Math.abs(y)) timeline.pan((x || y) / canvas.clientWidth);
    else timeline.zoom(Math.exp(y * (event.ctrlKey ? 0.01 : 0.003)), timeAt(event));
  };
  canvas.addEventListener('wheel', turn, { passive: false });
}

/**
 * @param {Timeline} timeline
 * @returns {void}
 */
function controlByKeys(timeline) {
  const { view } = timeline;
  /** @type {(along: number, down: number) => void} */
  const move = (along, down) => {
    const { selected, placed, from, to } = view;
    const row = selected ? placed[placed.findIndex((place) => place.row === selected.row) + down]?.row : placed[0]?.row;
    const time = selected ? selected.row.starts[selected.index] : (from + to) / 2;
    const index = selected && along ? selected.index + along : (row?.nearest(time) ?? -1);
    if (row && index >= 0 && index < row.length) timeline.reveal({ row, index }, false);
  };
  /** @type {[string[], () => void][]} */
  const actions = [
    [['w', '+', '='], () => timeline.zoom(0.5)],
    [['s', '-'], () => timeline.zoom(2)],
    [['a'], () => timeline.pan(-0.2)],
    [['d'], () => timeline.pan(0.2)],
    [['0', 'home'], () => timeline.show(...timeline.trace.data.span)],
    [['arrowleft'], () => move(-1, 0)],
    [['arrowright'], () => move(1, 0)],
    [['arrowup'], () => move(0, -1)],
    [['arrowdown'], () => move(0, 1)],
    [['f'], () => (view.range ? timeline.show(...view.range) : view.selected && timeline.reveal(view.selected, true))],
    [['r'], () => timeline.sumUp([view.from, view.to])],
    [['n'], () => timeline.step(1)],
    [['/'], () => timeline.search.focus()],
    [['escape'], () => timeline.select(undefined)],
  ];
  document.addEventListener('keydown', (event) => {
    const isOurs = timeline.canvas.clientWidth && event.target !== timeline.search && !(event.ctrlKey || event.metaKey || event.altKey);
    const action = isOurs && !event.defaultPrevented && actions.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (!action) return;
    event.preventDefault();
    action[1]();
  });
}

/**
 * @param {Timeline} timeline
 * @returns {void}
 */
export function control(timeline) {
  const { search } = timeline;
  controlByPointer(timeline);
  controlByKeys(timeline);
  search.addEventListener('input', () => timeline.find(search.value));
  search.addEventListener('keydown', (event) => {
    if (event.key === 'Enter') timeline.step(event.shiftKey ? -1 : 1);
    if (event.key === 'Escape') timeline.canvas.focus();
  });
}
