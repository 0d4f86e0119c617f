import type { Patch } from '../bundle.ts';

const SLOT = 'shared/engine/slot';

/** Each safeguard, and the edit that takes it out. The numbered ones are the rules in docs/promises.md. */
export const SAFEGUARDS: Record<string, Patch[]> = {
  'a value is tried before it is published': [[`${SLOT}/publish.ts`, 'if (!verdict.accepted) throw', 'if (false) throw']],
  'the sweep replaces a value that is rejected': [[`${SLOT}/observe.ts`, 'if (!verdict.accepted) view.rejected =', 'if (false) view.rejected =']],
  'a mirror is promoted by compare-and-swap': [
    [`${SLOT}/publish.ts`, 'versionId, head.currentVersion)', 'versionId, (await secrets.describe(head.arn)).currentVersion)'],
  ],
  'records are written by compare-and-swap': [['shared/engine/store/ledger.ts', 'table.put(row, expected)', 'table.put(row)']],
  'revocation waits for receipts': [[`${SLOT}/revoke.ts`, 'holders.length === 0 ? revocations.onceMoved : []', 'revocations.onceMoved']],
  'a receipt waits for the restart': [['shared/deliveries/secrets.ts', '  return { waiting };', '  return {};']],
  'revocation waits for settle': [[`${SLOT}/decide-revocations.ts`, '?? 0) + settings.settle;', '?? 0);']],
  'revocation waits for overlap': [[`${SLOT}/decide-revocations.ts`, 'replacedAt + overlap', 'replacedAt']],
  'a slot sees only marks with our owner': [['shared/sources/anchors.ts', 'labelSelector: ownerSelector(site.deployment), ', '']],
  'a mirror without our owner is left alone': [[`${SLOT}/observe.ts`, "return 'foreign';", ';']],
  'a Secret without our owner is left alone': [['shared/deliveries/secrets.ts', 'if (live) refuseForeign(site, parcel, live);', '']],
  'removal waits for removeAfter': [['shared/engine/sweep.ts', 'since + settings.removeAfter', 'since']],
  'the brake holds a large removal': [['shared/engine/sweep.ts', 'const braked = ', 'const braked = false && ']],
  "a Secret's deletion carries its UID": [
    ['shared/deliveries/objects.ts', 'resource, metadata, metadata.resourceVersion)', 'resource, { namespace: metadata.namespace, name: metadata.name })'],
  ],
  "an account's deletion carries its UID": [['shared/sources/account-objects.ts', 'delete(resource, object.metadata)', 'delete(resource, { namespace, name })']],
  'no value goes into a record': [[`${SLOT}/publish.ts`, '    ...generation,\n', '    ...value,\n']],
  'only the sweep reads a mirror': [[`${SLOT}/observe.ts`, " || !view.requests.some(({ action }) => action === 'sweep')", '']],

  '1. the intent is recorded before promoting': [[`${SLOT}/publish.ts`, 'publications.map(({ job }) => job),', '[],']],
  '1. an open intent stops revocation': [
    [`${SLOT}/decide-revocations.ts`, 'return !record.intent && (', 'return ('],
    [`${SLOT}/decide-revocations.ts`, '[record.current, record.intent, record.minting]', '[record.current, record.minting]'],
  ],
  '2. the condemned are recorded before they are deleted': [[`${SLOT}/revoke.ts`, 'await commitJobs(pass, [...expired.keys()]);', '']],
  '3. a worker never revokes what it tried to promote': [
    [
      `${SLOT}/publish.ts`,
      '  if (arn === undefined) {',
      `  if (outcome.status === 'rejected' && isMinter(view.slot.source)) {
        const marks = await view.slot.source.list({ ...pass.site, once: (_key, read) => read() }, view.slot);
        for (const mark of marks) if (mark.generation === intent.generation) await view.slot.source.revoke(pass.site, view.slot, mark);
      }
      if (arn === undefined) {`,
    ],
  ],
  '4. marks older than the record count as published': [[`${SLOT}/decide-revocations.ts`, ' && mark.issuedAt >= record.inherited.before', '']],
  '5. a number is the last one plus one': [[`${SLOT}/mirror.ts`, 'return Math.max(last && last + 1, record.intent?.number ?? 0) || now;', 'return now;']],
  '6. a delivery never goes back': [['shared/engine/delivery/decide.ts', 'holds.number <= current.number', 'true']],
  "6. a delivery's write carries its resourceVersion": [['shared/deliveries/secret-write.ts', '...manifest.metadata, uid, resourceVersion }', '...manifest.metadata, uid }']],
  '6. a delivery that is not heard from has not moved': [[`${SLOT}/revoke.ts`, '[...behind, ...silent]', '[...behind]']],
  '7. settle runs from when a version is seen current': [
    [`${SLOT}/record.ts`, 'seenAt: now }', 'seenAt: seen.issuedAt }'],
  ],
  '7. overlap runs from when a version is seen current': [[`${SLOT}/record.ts`, 'withReplaced(record, current, now)', 'withReplaced(record, current, seen.issuedAt)']],
  '8. revoke pauses the slot first': [[`${SLOT}/pause.ts`, "paused: 'revoked', ", '']],
  '9. a read source is read twice': [[`${SLOT}/observe.ts`, 'const second = await source.read(pass.site, view.slot);', 'const second = reading;']],
  '9. rolling a read source back pauses it': [[`${SLOT}/publish.ts`, 'step.rollback && !isMinter(view.slot.source) ?', 'false ?']],
  '9. a rebuilt cluster loses its receipts': [['shared/engine/reconcile.ts', 'await withdrawReceipts(pass);', '']],
};
