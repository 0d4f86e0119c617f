import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { buildProgram } from '../../cli/program.ts';
import { configJsonSchema } from '../../scripts/json-schema.ts';
import { joinGrantSchema, joinRequestSchema } from '../../shared/features/join/protocol.ts';
import { hookActionSchema } from '../../shared/model/webhook.ts';
import { ROOT, SURFACE } from './folders.ts';
import { typedFacts } from './typed-surface.ts';

// All that users depend on, one fact to a line. An addition adds lines; a removal or a change loses one.

export function* schemaFacts(schema, path) {
  const { type, properties = {}, additionalProperties, items, required = [] } = schema;
  if (schema.default !== undefined) yield `${path} defaults to ${JSON.stringify(schema.default)}`;
  const choices = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (choices) for (const choice of choices) yield `${path}: ${JSON.stringify(choice)}`;
  else if (type) yield `${path}: ${type}`;
  if (schema.properties) yield `${path} needs [${required.toSorted()}]`;
  for (const [key, child] of Object.entries(properties)) yield* schemaFacts(child, `${path}.${key}`);
  if (typeof additionalProperties === 'object') yield* schemaFacts(additionalProperties, `${path}.*`);
  if (items) yield* schemaFacts(items, `${path}[]`);
  for (const variant of [schema.anyOf, schema.oneOf, schema.allOf].flatMap((list) => list ?? [])) {
    const kind = variant.properties?.kind?.const;
    yield* schemaFacts(variant, kind ? `${path}<${kind}>` : path);
  }
}

function* commandFacts(command, path) {
  const needed = [
    ...command.registeredArguments.filter(({ required }) => required).map((_argument, index) => index),
    ...command.options.filter(({ mandatory }) => mandatory).map(({ long }) => long),
  ];
  yield `${path} needs [${needed}]`;
  for (const [index, { variadic }] of command.registeredArguments.entries())
    yield `${path} argument ${index}${variadic ? '...' : ''}`;
  for (const { long, short, required, optional, defaultValue } of command.options) {
    for (const flag of [long, short].filter(Boolean))
      yield `${path} ${flag}${required ? ' VALUE' : optional ? ' [VALUE]' : ''}`;
    if (defaultValue !== undefined) yield `${path} ${long} defaults to ${JSON.stringify(defaultValue)}`;
  }
  for (const child of command.commands) yield* commandFacts(child, `${path} ${child.name()}`);
}

export async function currentSurface() {
  const body = (schema, path) => schemaFacts(z.toJSONSchema(schema, { io: 'input' }), path);
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const facts = new Set([
    ...Object.keys(manifest.bin).map((name) => `package bin ${name}`),
    ...Object.keys(manifest.exports).map((name) => `package exports ${name}`),
    ...schemaFacts(configJsonSchema(), 'config $'),
    ...commandFacts(await buildProgram(), 'command'),
    ...body(hookActionSchema, 'route /v1/hooks/{name} request'),
    ...body(joinRequestSchema, 'route /v1/join request'),
    ...body(joinGrantSchema, 'route /v1/join answer'),
    ...typedFacts(),
  ]);
  return [...facts].sort();
}

export function recordedSurface() {
  return existsSync(SURFACE) ? readFileSync(SURFACE, 'utf8').trimEnd().split('\n') : [];
}

function needsIn(fact) {
  const [, subject, list] = /^(.*) needs \[(.*)\]$/.exec(fact) ?? [];
  return subject === undefined ? [] : [[subject, list.split(',').filter(Boolean)]];
}

/** What was required may become optional. */
export function lostFrom(recorded, current) {
  const kept = new Set(current);
  const needs = current.flatMap(needsIn);
  const isRelaxed = ([subject, before]) =>
    needs.some(([other, now]) => other === subject && now.every((item) => before.includes(item)));
  return recorded.filter((fact) => !kept.has(fact) && !needsIn(fact).some(isRelaxed));
}
