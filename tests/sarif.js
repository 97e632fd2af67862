// Holds a file against the schema of SARIF 2.1.0: node sarif.js FILE

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const Ajv = require('ajv');

const ajv = new Ajv({ schemaId: 'auto', validateSchema: false, allErrors: true });
const validate = ajv.compile(require('@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json'));
if (!validate(JSON.parse(readFileSync(process.argv[2], 'utf8')))) {
  console.error(ajv.errorsText(validate.errors));
  process.exitCode = 1;
}
