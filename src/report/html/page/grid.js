// A table that sorts by any column.

import { button, element } from 'page/dom.js';
import { countText } from 'page/units.js';

/**
 * A column sorts by its `value`, and shows that through `show`. One with a `cell` shows that.
 * @template Item
 * @typedef {{ title: string, value?: (item: Item) => number | string, show?: (value: number) => string,
 *   cell?: (item: Item) => Node | string }} Column
 */

const FIRST_ROWS = 25;

/**
 * @template Item
 * @param {Item[]} items
 * @param {Column<Item>[]} offered A column of plain values with nothing in it is left out
 * @returns {HTMLElement}
 */
export function grid(items, offered) {
  const columns = offered.filter(({ value, cell }) => cell || !value || items.some(value));
  const body = element('tbody');
  const order = [...items];
  let shown = FIRST_ROWS;
  const more = button('', () => fill((shown *= 8)), { class: 'more' });
  /** @type {(item: Item) => HTMLElement} */
  const line = (item) => {
    const cells = columns.map(({ value, show, cell }) => {
      const plain = value?.(item) ?? '';
      return element('td', show ? { class: 'number' } : {}, cell?.(item) ?? (show ? (plain ? show(Number(plain)) : '') : String(plain)));
    });
    return element('tr', {}, ...cells);
  };
  /** @type {(count: number) => void} */
  const fill = (count) => {
    body.replaceChildren(...order.slice(0, count).map(line));
    more.hidden = count >= order.length;
    more.textContent = `Show more of ${countText(order.length)}`;
  };
  /** @type {HTMLElement[]} */
  const heads = columns.map(({ title, value, show }, index) => {
    if (!value) return element('th', { scope: 'col' }, title);
    const sorter = button(title, () => {
      const before = heads[index].getAttribute('aria-sort');
      const sign = before === 'ascending' || (show && !before) ? -1 : 1;
      heads.forEach((head) => head.removeAttribute('aria-sort'));
      heads[index].setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');
      order.sort((a, b) => sign * (show ? Number(value(a)) - Number(value(b)) : String(value(a)).localeCompare(String(value(b)), 'en', { numeric: true })));
      fill(shown);
    });
    return element('th', { scope: 'col', class: show ? 'number' : '' }, sorter);
  });
  fill(shown);
  return element('div', { class: 'grid' }, element('table', {}, element('thead', {}, element('tr', {}, ...heads)), body), more);
}
