// Paints the part of the timeline that is in view. Its cost follows the pixels, not the events.

import { prepareCanvas } from 'page/dom.js';
import { LEVEL_TEXTS, momentText, timeText } from 'page/units.js';

/** @import { Row, Slice, Trace } from './slices.js' */
/**
 * @typedef {{ row: Row, top: number }} Placed
 * @typedef {{ from: number, to: number, scroll: number, placed: Placed[], isSearching: boolean, selected?: Slice,
 *   range?: [number, number] }} View
 * @typedef {ReturnType<typeof prepareCanvas> & { x: (time: number) => number, width: number, view: View, trace: Trace }} Easel
 */

export const ROW_HEIGHT = 20;
export const AXIS_HEIGHT = 26;

/**
 * @param {Easel} easel
 * @param {Row} row
 * @param {number} top
 * @returns {void}
 */
function paintLevels({ pen, colour, width, view }, row, top) {
  const step = (view.to - view.from) / width;
  const most = row.bytes.reduce((a, b) => Math.max(a, b), 0);
  pen.fillStyle = colour('level');
  for (let pixel = 0, index = row.from(view.from); pixel < width && index < row.length; pixel++) {
    const end = view.from + (pixel + 1) * step;
    const last = row.from(view.from + (pixel + 1) * step);
    let level = 0;
    for (; index <= last && index < row.length && row.starts[index] < end; index++) level = Math.max(level, row.bytes[index]);
    index = last;
    pen.fillRect(pixel, top + ROW_HEIGHT - 1, 1, (-(ROW_HEIGHT - 2) * level) / Math.max(most, 1));
  }
  pen.fillStyle = colour('text');
  pen.fillText(`up to ${LEVEL_TEXTS.get(row.track.style)?.(most)}`, 4, top + 14);
}

/**
 * Slices under a pixel wide become a bar as high as the share of that pixel's time which they fill.
 * @param {Easel} easel
 * @param {Row} row
 * @param {number} top
 * @returns {void}
 */
function paintRow({ pen, colour, x, width, view, trace }, row, top) {
  const step = (view.to - view.from) / width;
  const height = ROW_HEIGHT - 2;
  for (let index = row.from(view.from); index < row.length && row.starts[index] <= view.to; ) {
    const left = Math.max(0, x(row.starts[index]));
    const right = Math.min(width, x(row.ends[index]));
    const kind = trace.kind({ row, index });
    const pixel = Math.floor(left);
    const isWide = right - left >= 1;
    const start = view.from + pixel * step;
    const end = view.from + (pixel + 1) * step;
    const next = isWide ? index + 1 : Math.max(index + 1, row.from(end));
    const filled = isWide ? 1 - row.empty[index] / (row.ends[index] - row.starts[index]) : (row.busyUntil(end) - row.busyUntil(start)) / step;
    const bar = Math.max(4, height * Math.min(1, filled));
    pen.globalAlpha = view.isSearching && row.matchesBefore[next] === row.matchesBefore[index] ? 0.2 : 1;
    pen.fillStyle = colour(kind.style);
    pen.fillRect(isWide ? left : pixel, top + 1 + height - bar, isWide ? right - left - Number(right - left > 4) / 2 : 1, bar);
    if (right - left > 36 && !row.others[index]) {
      const room = Math.floor((right - left - 6) / 6.7);
      pen.fillStyle = colour('on-slice');
      pen.fillText(kind.short.length > room ? `${kind.short.slice(0, room - 1)}…` : kind.short, left + 4, top + 14);
    }
    index = next;
  }
  pen.globalAlpha = 1;
}

/**
 * Shades a band where nothing was recorded, so that it is not taken for idle.
 * @param {ReturnType<typeof prepareCanvas>} canvas
 * @param {Row} gaps
 * @param {{ from: number, to: number, width: number, top: number, height: number }} band
 * @returns {void}
 */
export function shadeGaps({ pen, colour }, gaps, { from, to, width, top, height }) {
  const step = (to - from) / width;
  pen.fillStyle = colour('gap');
  for (let pixel = 0; pixel < width; pixel++) {
    const share = (gaps.busyUntil(from + (pixel + 1) * step) - gaps.busyUntil(from + pixel * step)) / step;
    pen.globalAlpha = 0.5 * share;
    if (share > 0) pen.fillRect(pixel, top, 1, height);
  }
  pen.globalAlpha = 1;
}

/**
 * @param {Easel} easel
 * @param {number} height
 * @returns {void}
 */
function paintAxis({ pen, colour, x, width, view }, height) {
  const least = Math.max(1, ((view.to - view.from) / width) * 120);
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((size) => size >= least) ?? least;
  pen.fillStyle = colour('surface');
  pen.fillRect(0, 0, width, AXIS_HEIGHT);
  for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
    pen.fillStyle = colour('grid');
    pen.fillRect(Math.round(x(tick * step)), 8, 1, height);
    pen.fillStyle = colour('muted');
    pen.fillText(momentText(tick * step, step), x(tick * step) + 4, 17);
  }
}

/**
 * The selected slice, and the line from where it was issued.
 * @param {Easel} easel
 * @param {Slice} selected
 * @returns {void}
 */
function paintSelection({ pen, colour, x, width, view, trace }, selected) {
  /** @type {(time: number) => number} */
  const near = (time) => Math.max(-width, Math.min(2 * width, x(time)));
  const issuer = trace.issuer(selected);
  pen.strokeStyle = colour('text');
  pen.fillStyle = colour('text');
  pen.lineWidth = 1.5;
  const [to, from] = [selected, issuer].map((slice) => {
    const place = view.placed.find(({ row }) => row === slice?.row);
    if (!slice || !place) return undefined;
    const left = near(slice.row.starts[slice.index]);
    const top = AXIS_HEIGHT + place.top - view.scroll;
    pen.strokeRect(left, top + 1, Math.max(2, near(slice.row.ends[slice.index]) - left), ROW_HEIGHT - 2);
    return { left, middle: top + ROW_HEIGHT / 2 };
  });
  if (!to || !from || selected.row.track.style === 'unfinished') return;
  const wait = selected.row.waits[selected.index];
  const submitted = near(selected.row.starts[selected.index] - wait);
  pen.beginPath();
  pen.arc(submitted, from.middle, 2.5, 0, 7);
  pen.moveTo(submitted, from.middle);
  pen.lineTo(submitted, to.middle);
  pen.lineTo(to.left, to.middle);
  pen.stroke();
  const text = `waited ${timeText(wait)}`;
  pen.fillText(text, submitted - pen.measureText(text).width - 6, to.middle + 4);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Trace} trace
 * @param {View} view
 * @returns {void}
 */
export function paint(canvas, trace, view) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  /** @type {Easel} */
  const easel = { ...prepareCanvas(canvas), x: (time) => ((time - view.from) / (view.to - view.from)) * width, width, view, trace };
  const { pen, colour, x } = easel;
  pen.font = '11px ui-monospace, Menlo, Consolas, monospace';
  for (const { row, top } of view.placed) {
    const y = AXIS_HEIGHT + top - view.scroll;
    if (y + ROW_HEIGHT < AXIS_HEIGHT || y > height) continue;
    if (row.track.style === 'kernel') {
      pen.fillStyle = colour('idle');
      pen.fillRect(0, y + 1, width, ROW_HEIGHT - 2);
    }
    (LEVEL_TEXTS.has(row.track.style) ? paintLevels : paintRow)(easel, row, y);
    const gaps = trace.gaps.get(row.track.process);
    if (gaps && gaps !== row) shadeGaps(easel, gaps, { from: view.from, to: view.to, width, top: y, height: ROW_HEIGHT });
  }
  if (view.selected) paintSelection(easel, view.selected);
  paintAxis(easel, height);
  if (view.range) {
    pen.fillStyle = colour('range');
    pen.fillRect(x(view.range[0]), 0, x(view.range[1]) - x(view.range[0]), height);
  }
}
