// cases.js CASE PAGE [TEXT]. tests/simulated/page.rs makes the pages.

import assert from 'node:assert/strict';
import { tab, view, visit } from './open.js';

const [name, file, given] = process.argv.slice(2);
const near = (found, wanted) => assert(Math.abs(found / wanted - 1) < 0.01, `${found} is not ${wanted}`);
const says = async (locator, ...texts) => {
  const found = await locator.innerText();
  texts.forEach((text) => assert(found.includes(text), `no ${text} in ${found}`));
};

async function zoomAndPan(page) {
  await tab(page, 'Timeline');
  const [whole, box] = [await view(page), await page.getByRole('application').boundingBox()];
  await page.keyboard.press('w');
  const half = await view(page);
  near(half.width, whole.width / 2);
  await page.keyboard.press('d');
  near((await view(page)).from - half.from, half.width / 5);
  await page.keyboard.press('0');
  await page.mouse.move(box.x + box.width * 0.75, box.y + 60);
  await page.mouse.wheel(0, -500);
  await page.waitForFunction(() => Number(document.querySelector('[role=application]').dataset.from) > 0);
  const close = await view(page);
  assert(close.width < whole.width / 3);
  near(close.from + close.width * 0.75, whole.width * 0.75);
}

async function searchAndSelect(page) {
  const details = page.locator('.details');
  await page.keyboard.press('/');
  await page.keyboard.type('SWEEP:10');
  await says(page.locator('output'), '20 found');
  await page.keyboard.press('Enter');
  await says(details, 'sweep:10', 'Waited', 'Issued by', 'jacobi_naive.c:10 target teams');
  await says(details, 'Grid, in work-items', 'Workgroup', 'vector', 'Queue', 'rhs[0:n]');
  await page.keyboard.press('Escape');
  await page.keyboard.press('Escape');
  await view(page);
  const [box, row] = [await page.getByRole('application').boundingBox(), await page.getByText('GPU 0 kernels').first().boundingBox()];
  // The view is centred on the kernel and its wait, which are a third of it.
  await page.mouse.move(box.x + box.width * 0.665, row.y + 10);
  await says(page.getByRole('tooltip'), 'sweep:10', 'Duration');
  await page.mouse.down();
  await page.mouse.up();
  await says(details, 'Issued by');
}

async function sumUp(page) {
  await page.keyboard.press('0');
  await view(page);
  const box = await page.getByRole('application').boundingBox();
  await page.mouse.move(box.x + 1, box.y + 60);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width - 1, box.y + 60, { steps: 3 });
  await page.mouse.up();
  await says(page.locator('.details'), 'GPU 0 busy');
  assert.equal(await page.locator('.sums tr', { hasText: 'sweep:10' }).locator('td').nth(1).innerText(), '20');
  await says(page.locator('.details'), 'Times are cut at the edges', '--from');
  const events = page.locator('.events');
  await events.getByRole('button', { name: 'Size' }).click();
  await says(events.locator('tbody tr').first(), 'MiB');
  await events.locator('tbody').getByRole('button').first().click();
  await says(page.locator('.details'), 'Bandwidth');
}

/** A finding leads to its own copies and to its line. Back, and the address in a new page, give the same view. */
async function followFinding(page) {
  await tab(page, 'Overview');
  const finding = page.locator('.findings li', { hasText: 'repeated-transfer' });
  await finding.getByRole('button').first().click();
  await says(page.locator('.details'), 'jacobi_naive.c:10', 'Bandwidth');
  const shown = async () => [Math.round((await view(page)).from), await page.locator('output').innerText(), await page.locator('.details').innerText()];
  const copies = await shown();
  await page.goBack();
  await finding.getByRole('button', { name: 'Source' }).click();
  await says(page.locator('tr:focus'), '#pragma omp target teams');
  await page.goBack();
  await finding.getByRole('button').first().click();
  await page.reload();
  await page.getByRole('application').waitFor();
  assert.deepEqual(await shown(), copies);
}

const cases = {
  async report(page) {
    await says(page.locator('.findings'), 'repeated-transfer', 'is copied to GPU 0 20 times', 'around the loop at jacobi_naive.c:');
    await zoomAndPan(page);
    await searchAndSelect(page);
    await sumUp(page);

    await followFinding(page);

    await tab(page, 'Tables');
    const constructs = page.getByRole('tabpanel').locator('table').first();
    // The same figure as the text report's.
    await says(constructs.locator('tr', { hasText: 'jacobi_naive.c:10' }), given);
    const firsts = [];
    for (let turn = 0; turn < 2; turn++) {
      await constructs.getByRole('button', { name: /^Calls/ }).click();
      firsts.push(await constructs.locator('tbody td').first().innerText());
    }
    assert.deepEqual(firsts, ['jacobi_naive.c:10 target teams', '(start-up)']);
    await page.getByRole('button', { name: 'rhs[0:n]' }).click();
    await says(page.locator('output'), '20 found');

    await tab(page, 'Source');
    await says(page.locator('.source tr', { hasText: '#pragma omp target teams' }), given, 'repeated-transfer');
    const colour = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await colour();
    await page.getByRole('button', { name: 'Light or dark' }).click();
    assert.notEqual(await colour(), light);
  },
  async hostile(page) {
    assert((await page.title()).includes(given));
    for (const name of ['Overview', 'Tables', 'Source']) {
      await tab(page, name);
      await says(page.getByRole('tabpanel'), given);
    }
    await tab(page, 'Timeline');
    await page.keyboard.press('r');
    assert.equal(await page.locator('.sums').getByTitle(given).count(), 1);
    assert.equal(await page.locator('img').count(), 0);
  },
  async window(page) {
    await says(page.getByRole('tabpanel'), 'is outside the part');
    await says(page.locator('.chosen'), 'only the time from 0.01 s up to 0.015 s');
    await tab(page, 'Timeline');
    const { from, width } = await view(page);
    assert.deepEqual([from, width], JSON.parse(given));
  },
  async steps(page) {
    const chart = await page.getByRole('img', { name: 'The time of each step' });
    const { width } = await chart.boundingBox();
    await chart.click({ position: { x: width * 0.4125 + 2, y: 40 } });
    await says(page.locator('.details h3').first(), 'Step 412');
    await says(page.locator('.sums tr', { hasText: `time_steps.c:${given}` }), '4,000');
    await says(page.locator('.details'), '--steps 412');
    await page.goBack();
    await page.getByRole('spinbutton', { name: 'Go to step' }).fill('50');
    await page.keyboard.press('Enter');
    await says(page.locator('.details'), 'Step 50', 'target update');
  },
  async late(page) {
    await says(page.locator('.card', { hasText: 'Busiest ranks' }).first().locator('tbody tr').first(), given);
    await says(page.locator('.findings li', { hasText: 'rank-imbalance' }), `in ${given}`);
    await page.locator('.findings li', { hasText: 'gpu-idle' }).first().getByRole('button').first().click();
    const named = (await page.locator('.findings li', { hasText: 'gpu-idle' }).first().textContent()).match(/in (rank \d)/)[1];
    await says(page.locator('.details'), named);
    await tab(page, 'Tables');
    await says(page.getByRole('tabpanel'), 'Constructs across ranks', 'GPUs of the job', 'MPI_Barrier');
  },
  async killed(page) {
    await says(page.locator('.details'), 'Not finished after');
    await says(page.locator('.labels'), given);
    await tab(page, 'Overview');
    await says(page.getByRole('tabpanel'), 'Where it ended', 'Running at the end');
  },
  async foreign(page) {
    const overview = await page.getByRole('tabpanel').innerText();
    assert(overview.includes('Not in the trace') && !overview.includes('Host code'), overview);
    await tab(page, 'Timeline');
    assert.deepEqual(await page.locator('.labels div').allInnerTexts(), ['GPU 0 kernels, queue 1', 'GPU 0 kernels, queue 2']);
    await page.getByRole('searchbox').fill('stencil');
    await page.keyboard.press('Enter');
    await says(page.locator('.details'), '1,024 × 2');
    assert(!(await page.locator('.details').innerText()).includes('Waited'));
    await tab(page, 'Tables');
    const names = await page.locator('.card', { hasText: 'Kernels and copies' }).locator('tbody button').allInnerTexts();
    assert(names.length === 2 && names[0] !== names[1] && names.every((name) => name.length < 70), String(names));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 1280);
  },
  async track(page) {
    await tab(page, 'Timeline');
    await says(page.locator('.labels'), given);
  },
  async roofline(page) {
    const points = page.getByRole('group', { name: 'Roofline' }).getByRole('link');
    assert.equal(await points.count(), 4);
    await says(page.getByRole('tabpanel'), 'FP64, FP32: 22.6 TFLOP/s', 'What to leave alone');
    const point = points.filter({ hasText: '81.4% of its roof' });
    const line = (await point.getAttribute('aria-label')).match(/:(\d+):/)[1];
    await point.locator('circle').click();
    await says(page.locator('tr:focus'), line, 'near-roof');
  },
  async waves(page) {
    await tab(page, 'Source');
    await says(page.locator('tr.costly'), given, '3 · 8 lanes');
  },
  async ranks(page) {
    await tab(page, 'Timeline');
    const threads = () => page.locator('.labels div', { hasText: 'Copies to GPU' }).count();
    assert.equal(await threads(), 1);
    await page.getByRole('button', { name: 'rank 2' }).click();
    assert.equal(await threads(), 2);
  },
  async host(page) {
    await tab(page, 'Tables');
    await page.getByRole('button', { name: 'between' }).first().click();
    await says(page.locator('.details'), 'between');
    await says(page.locator('.labels'), 'samples');
    await page.getByRole('searchbox').fill('parallel');
    await says(page.locator('output'), '4 found');
  },
  async comparison(page) {
    await says(page.locator('.banner'), 'Regression in');
    const row = page.locator('tr', { hasText: 'jacobi_naive.c:10' });
    await says(row, 'MORE WORK', 'calls 4 -> 8');
    const fills = await row.locator('svg *').evaluateAll((shapes) => shapes.map((shape) => getComputedStyle(shape).fill));
    assert(new Set(fills).size >= 2, String(fills));
  },
  async suite(page) {
    await says(page.locator('.banner').first(), '2 had a regression');
    await says(page.locator('details').last(), 'size=65536', given);
  },
  async history(page) {
    assert.equal(await page.getByRole('img', { name: /jacobi_naive.c:10.*over 2 results/ }).count(), 1);
    const labels = page.locator('.ends').first().locator('span');
    const [first, last] = [await labels.first().boundingBox(), await labels.last().boundingBox()];
    assert((await labels.count()) === 2 && first.x + first.width <= last.x);
  },
};

await visit(file, cases[name]);
