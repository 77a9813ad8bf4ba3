// node pyodide.mjs PYODIDE PACKAGE... < program.py runs a program under Pyodide, with no network.
import { readFileSync } from "node:fs";
import { Socket } from "node:net";
import { pathToFileURL } from "node:url";

globalThis.fetch = Socket.prototype.connect = () => {
  throw new Error("this must work with no network");
};

const [home, ...packages] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(`${home}/pyodide.mjs`));
const pyodide = await loadPyodide();
await pyodide.loadPackage(packages, { messageCallback() {} });
try {
  pyodide.runPython(readFileSync(0, "utf8"));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
