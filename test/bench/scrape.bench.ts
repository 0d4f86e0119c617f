import { reportPage } from '../../cli/operate/report/page.ts';
import { startExporter } from '../../functions/local/exporter.ts';
import { SECOND } from '../../shared/model/duration.ts';
import { median, secondsTaken, type Bench } from './bench.ts';
import { Cloud, SLOTS_EACH } from './cloud/cloud.ts';

const SPAN = 150;
const EVERY = 5;

const bench: Bench = async ({ quick }) => {
  const size = quick ? 20 : 1000;
  const cloud = await new Cloud(size).fill();
  await cloud.runUntilIdle();
  const { twins, clock } = cloud;
  let reads = 0;
  const query = twins.table.query.bind(twins.table);
  twins.table.query = (partition, range) => ((reads += Number(partition === 'state')), query(partition, range));
  const { url, close } = await startExporter(twins, { host: '127.0.0.1', port: 0 }, reportPage);

  const [fresh, cached] = [[], []];
  let text = '';
  reads = 0;
  for (let elapsed = 0; elapsed < SPAN; elapsed += EVERY) {
    clock.advance(EVERY * SECOND);
    const before = reads;
    const seconds = await secondsTaken(async () => (text = await (await fetch(`${url}/metrics`)).text()));
    (reads > before ? fresh : cached).push(seconds);
  }
  await close();
  const slots = text.match(/^tokenwheel_slot_expiry_timestamp_seconds/gm)?.length;
  if (slots !== size * SLOTS_EACH) throw new Error(`the scrape has ${slots} slots`);
  return {
    method: `A scrape of ${slots} slots in ${size} clusters every ${EVERY} virtual seconds for ${SPAN}, over loopback with gzip: reading from the table's twin, working out each state, and sending and unpacking the text. The SDK and the network to AWS are left out.`,
    figures: [
      { label: 'a scrape that reads the table, median', value: median(fresh), unit: 's', target: { atMost: 1 } },
      { label: 'any other scrape, median', value: median(cached), unit: 's' },
      { label: 'reads of the table', value: (reads * 30) / SPAN, unit: 'in 30 s', target: { atMost: 1 } },
      { label: 'series', value: text.match(/^tokenwheel_/gm).length, unit: '' },
    ],
  };
};
export default bench;
