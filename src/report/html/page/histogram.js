// Distributions of durations, on a logarithmic axis.

import { shape } from 'page/dom.js';
import { countText, timeText } from 'page/units.js';

/**
 * One histogram, or two on one axis, of which the second hangs below it.
 * @param {(import('./types.js').Histogram | undefined)[]} sides
 * @param {number} width
 * @param {number} height Of one side
 * @returns {Node | string}
 */
export function histogram(sides, width = 150, height = 20) {
  const all = sides.flatMap((side) => side ?? []).map(([ns]) => Math.max(1, ns));
  if (!all.length) return '';
  const least = Math.min(...all);
  const most = Math.max(...all);
  // A narrow distribution stays narrow.
  const spread = Math.max(Math.log(most / least) * 1.02, sides.length > 1 ? 0.25 : 1);
  const low = Math.log(least * most) / 2 - spread / 2;
  const bins = Math.floor(width / 6);
  const bars = sides.flatMap((side, below) => {
    const counts = new Float64Array(bins);
    for (const [ns, count] of side ?? []) counts[Math.min(bins - 1, Math.floor(((Math.log(Math.max(1, ns)) - low) / spread) * bins))] += count;
    const tallest = Math.max(...counts);
    return [...counts].flatMap((count, bin) => {
      const bar = Math.max(1.5, (height * count) / tallest);
      const [from, to] = [bin, bin + 1].map((edge) => timeText(Math.exp(low + (spread * edge) / bins)));
      const box = { x: bin * 6, y: below ? height + 1 : height - bar, width: 5, height: bar, fill: `var(--${below ? 'to' : 'kernel'})` };
      return count ? [shape('rect', box, shape('title', {}, `${countText(count)} from ${from} to ${to}`))] : [];
    });
  });
  const bottom = sides.length * height + 12;
  const ends = [low, low + spread].map((end) => timeText(Math.exp(end)));
  return shape(
    'svg',
    { width, height: bottom + 1, role: 'img', class: 'histogram', 'aria-label': `From ${timeText(least)} to ${timeText(most)}` },
    shape('rect', { y: height, width, height: 1, fill: 'var(--border)' }),
    ...bars,
    shape('text', { y: bottom }, ends[0]),
    shape('text', { x: width, y: bottom, 'text-anchor': 'end' }, ends[1]),
  );
}
