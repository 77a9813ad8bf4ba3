// node pyodide.mjs PYODIDE WHEEL... < program.py runs a program under Pyodide, with those wheels and no network.
import { readFileSync } from "node:fs";
import { Socket } from "node:net";
import { pathToFileURL } from "node:url";

globalThis.fetch = Socket.prototype.connect = () => {
  throw new Error("this must work with no network");
};

const [home, ...wheels] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(`${home}/pyodide.mjs`));
const pyodide = await loadPyodide();
await pyodide.loadPackage(wheels, { messageCallback() {} });
try {
  pyodide.runPython(readFileSync(0, "utf8"));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
