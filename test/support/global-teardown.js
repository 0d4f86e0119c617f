export default function tearDown() {
  return globalThis.afterTests();
}
