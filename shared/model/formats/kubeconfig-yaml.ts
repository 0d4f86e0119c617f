import { isNode, isScalar, LineCounter, visit, type Document } from 'yaml';
import * as z from 'zod';
import { MAX_YAML_DEPTH, parseDocuments, yamlBulk } from '../../lib/yaml-bulk.ts';
import { InputError } from '../errors.ts';

const MAX_KUBECONFIG_LENGTH = 1024 * 1024;
/** What bounds the parser's memory: about 2,500 contexts, each with its cluster and its user. */
const MAX_TOKENS = 150_000;
/** Each alias may stand for the whole file. */
const MAX_TOKENS_WRITTEN_OUT = 3_000_000;

/** kubectl reads YAML 1.1. */
export const yamlFlag = z.stringbool({ truthy: ['true', 'yes', 'y', 'on'], falsy: ['false', 'no', 'n', 'off'] });

function checkBulk(source: string): void {
  const fix = 'Keep one context with `kubectl config view --raw --minify`.';
  if (source.length > MAX_KUBECONFIG_LENGTH) throw new InputError(`the kubeconfig is over 1 MiB. ${fix}`);
  const { excess, tokens, aliases } = yamlBulk(source, MAX_TOKENS);
  const causes = {
    tokens: `has more than ${MAX_TOKENS} YAML tokens`,
    depth: `is nested more than ${MAX_YAML_DEPTH} levels deep`,
    documents: 'holds too many YAML documents',
  };
  if (excess) throw new InputError(`the kubeconfig ${causes[excess]}. ${fix}`);
  if (tokens * aliases > MAX_TOKENS_WRITTEN_OUT)
    throw new InputError(`the kubeconfig has too many YAML aliases for its size. ${fix}`);
}

function typed(text: string): unknown {
  const number = /\d/.test(text) ? Number(text.replace(/^0(?=[0-7]+$)/, '0o')) : NaN;
  return yamlFlag.safeParse(text).data ?? (Number.isFinite(number) ? number : text);
}

/** An extension goes to a plugin as JSON, so its numbers and booleans stay what they are. */
function typeExtensions(document: Document): void {
  visit(document, {
    Pair(_index, { key, value }) {
      if (!isScalar(key) || key.value !== 'extension' || !isNode(value)) return undefined;
      visit(value, {
        Scalar(role, scalar) {
          if (role !== 'key' && scalar.type === 'PLAIN' && typeof scalar.value === 'string')
            scalar.value = typed(scalar.value);
        },
      });
      return visit.SKIP;
    },
  });
}

/** Values are read as text, so that a name such as `1.30` stays what was typed. Of a repeated key the last counts. */
export function parseYaml(source: string): unknown {
  checkBulk(source);
  const lineCounter = new LineCounter();
  const documents = parseDocuments(source, {
    schema: 'failsafe',
    customTags: ['null'],
    logLevel: 'silent',
    lineCounter,
  });
  const [fault] = documents.flatMap(({ errors }) => errors);
  if (fault) {
    // The parser's own message may quote a token.
    const [cause, { line }] = [fault.code.toLowerCase().replaceAll('_', ' '), lineCounter.linePos(fault.pos[0])];
    throw new InputError(`the kubeconfig is not valid YAML (${cause}, line ${line || 1}). Fix that line.`);
  }
  const [document, another] = documents.filter(({ contents }) => contents && !(isScalar(contents) && !contents.value));
  if (another)
    throw new InputError('the kubeconfig holds several YAML documents. Keep one, or give each a file of its own.');
  if (!document) return {};
  typeExtensions(document);
  try {
    return document.toJS();
  } catch {
    throw new InputError('the kubeconfig has an unknown YAML alias, or too many. Write them out.');
  }
}
