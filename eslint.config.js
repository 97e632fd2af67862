import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  // Names from a trace must stay text.
  { files: ['src/**'], rules: { 'no-restricted-properties': ['error', ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property }))] } },
  { files: ['tests/**', 'benches/**'], languageOptions: { globals: globals.node } },
];
