// Opens a page in the system's Chromium, and fails on any console error or request.

import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

export async function visit(file, use, options = {}) {
  const browser = await chromium.launch({ executablePath: '/usr/bin/chromium' });
  try {
    const [page, url, faults] = [await browser.newPage({ viewport: { width: 1280, height: 720 }, ...options }), pathToFileURL(file).href, []];
    page.on('console', (message) => faults.push(message.text()));
    page.on('pageerror', (error) => faults.push(error.stack));
    page.on('dialog', (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on('request', (request) => request.url() === url || request.url().startsWith('data:') || faults.push(request.url()));
    const start = performance.now();
    await page.goto(url);
    await page.locator('main').waitFor().catch(() => faults.push('the page was not built'));
    assert.deepEqual(faults, []);
    await use(page, performance.now() - start);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

export const tab = (page, name) => page.getByRole('tab', { name }).click();

/** What the timeline shows, once it has been drawn. */
export async function view(page) {
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  const { from, to, paintedIn } = await page.getByRole('application').evaluate((canvas) => ({ ...canvas.dataset }));
  return { from: Number(from), width: to - from, ms: Number(paintedIn) };
}
