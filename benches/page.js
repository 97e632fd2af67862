// page.js PAGE. Prints how long the page takes to open, and to redraw at each of 24 levels of zoom.

import { tab, view, visit } from '../tests/browser/open.js';

await visit(process.argv[2], async (/** @type {import('playwright-core').Page} */ page, /** @type {number} */ opening) => {
  await tab(page, 'Timeline');
  /** @type {number[]} */
  const times = [];
  for (let level = 0; level < 24; level++) {
    times.push((await view(page)).ms);
    await page.keyboard.press('w');
  }
  times.sort((a, b) => a - b);
  const merged = (await page.locator('.banner').count()) ? ' Its timeline is coarsened.' : '';
  console.log(`  It opens in ${(opening / 1000).toFixed(2)} s, and redraws in ${times[12].toFixed(1)} ms, or ${times[23].toFixed(1)} ms at worst.${merged}`);
});
