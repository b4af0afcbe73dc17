// Each part of the page, used as a person would.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { cells, kernelNames, onPage, painted, press, status, view } from "./support.mjs";
import "./tasks.test.mjs";

const GREY = [0xc3, 0xc9, 0xd2];
const TOP_KERNEL = [0x6f, 0xa8, 0xf5];

for (const name of readdirSync(process.env.PAGES).filter((name) => name.endsWith(".html"))) {
  onPage(`${name} opens, and fits a phone`, name, async (page) => {
    if (name !== "empty.html")
      assert.ok((await painted(page, TOP_KERNEL)) > 0, "its kernels are drawn");
    assert.doesNotMatch(await page.innerText("body"), /undefined|NaN|null|\[object/);
    await page.setViewportSize({ width: 400, height: 800 });
    const overflow = ({ scrollWidth, clientWidth }) => scrollWidth - clientWidth;
    assert.equal(await page.$eval("html", overflow), 0);
  });
}

onPage("a real recording has its counts and its advice", "recording.html", async (page) => {
  const counts = (await cells(page, "#kernel-list")).map((row) => row[3]);
  assert.deepEqual(counts, ["40", "40", "40"]);
  assert.match(await page.textContent(".advice >> nth=0"), /^1\. .*iterate_map.*warplens run/);
  assert.match(await page.textContent("#roofline"), /--set roofline/);
  assert.doesNotMatch(await page.textContent("#kernel"), /Hot lines/);
});

onPage("real ranges are listed", "training.html", async (page) => {
  assert.match(await page.textContent("#host"), /NVTX ranges.*step74.1 ms3.22 s257,019/);
});

onPage("real counters find the H100's DRAM roof", "advice.gallery-spills.1.html", async (page) => {
  const text = await page.textContent("#roofs svg");
  // Its counters give 2,337 MFLOP in 959 µs, with 2,059 MB of DRAM traffic.
  assert.match(text, /DRAM 3.35 TB\/smix: 2.44 TFLOP\/s at 1.13 FLOP\/B/);
  assert.equal(await page.locator("#roofs circle").count(), 1);
});

onPage(
  "advice leads to a kernel with a mangled name",
  "advice.gallery-spills.1.html",
  async (page) => {
    await page.click(".advice >> text=Open kernel");
    const name = await page.textContent("#kernel h3");
    assert.ok((await page.textContent(".advice >> nth=0")).includes(name), name);
  },
);

onPage("real samples have their tracks", "sampling.beside-the-trace.1.html", async (page) => {
  await page.click("text=Longest launch on the timeline");
  const said = [];
  for (let row = 0; row < 12; row++) {
    await press(page, "ArrowDown");
    said.push(await status(page));
  }
  assert.match(said.join("\n"), /^DRAM read: [\d.]+ TB\/s/m);
});

onPage("real hot lines begin with the marked one", "hotspots.cuda.1.html", async (page) => {
  const lines = await cells(page, "#kernel");
  assert.match(lines.find((row) => row[1].startsWith("hot_lines.cu:"))[3], / hot$/);
});

onPage("names stay text", "measured.html", async (page) => {
  await page.click("#kernel-list .name >> text=img");
  assert.match(await page.textContent("#kernel h3"), /<\/script><img src=x>/);
  await page.click("text=Longest launch on the timeline");
  assert.match(await status(page), /<\/script><img src=x>/);
  assert.equal(await page.locator("img").count(), 0);
});

onPage("kernels are sorted, searched and opened by keyboard", "measured.html", async (page) => {
  assert.deepEqual((await kernelNames(page))[0], "gemm");
  await page.focus("#kernel-list th button >> text=Total");
  await press(page, "Enter");
  assert.equal((await kernelNames(page)).at(-1), "gemm");
  await press(page, "/ s c a ArrowDown");
  assert.deepEqual(await kernelNames(page), ["scale"]);
  assert.equal(await page.textContent("#kernel h3"), "scale");
  assert.match(await page.textContent("#kernel"), /Arithmetic200 GFLOP\/sFLOP\/B0.500/);
  assert.match(
    await page.textContent("#kernel"),
    /Hot lines.*75.0%scale.cu:12long scoreboardx\[i\] \*= a<b>c;25.0%scale.cu:9wait/,
  );
});

onPage("arguments and shapes are shown", "format-1-arguments.html", async (page) => {
  const text = await page.textContent("#kernel");
  assert.match(text, /gemm bf16.*384.*inferred/);
  assert.match(text, /CUtensorMap_stTMA bf16 \[256, 384\] box \[64, 32\]/);
});

onPage("the roofline has its roofs, and leads to kernels", "measured.html", async (page) => {
  const text = await page.textContent("#roofs svg");
  // 132 SMs at 1.5 GHz, and 400 GB/s that were a fifth of the peak.
  for (const roof of ["FP64 25.3 T", "FP32 50.7 T", "FP16 tensor 811 T", "DRAM 2.00 TB/s"]) {
    assert.ok(text.includes(roof), `${roof} in ${text}`);
  }
  await page.focus("#roofs circle");
  await press(page, "Enter");
  assert.equal(await page.textContent("#kernel h3"), "scale");
});

onPage(
  "kernels with no arithmetic counted are still plotted",
  "format-1-counters.html",
  async (page) => {
    assert.equal(await page.locator("#shares circle").count(), 3);
    assert.match(await page.textContent("#roofs"), /saxpy: arithmetic not counted/);
  },
);

onPage("the timeline is walked by keyboard", "measured.html", async (page) => {
  await page.focus("#timeline canvas");
  await press(page, "0");
  const [from, to] = await view(page);
  await press(page, "w w");
  const zoomed = await view(page);
  assert.ok(Math.abs((zoomed[1] - zoomed[0]) / (to - from) - 4 / 9) < 0.01);
  await press(page, "d");
  assert.ok((await view(page))[0] > zoomed[0]);
  await press(page, "ArrowDown ArrowDown ArrowLeft ArrowLeft ArrowLeft ArrowLeft");
  assert.match(await status(page), /^Memcpy HtoD \(Pinned -> Device\) 100 ns .* 1.91 MiB/);
  await press(page, "ArrowRight");
  assert.match(await status(page), /^gemm 200 ns .* grid 4×5×6, block 32×2 · launch 1/);
  assert.match(await page.textContent("#timeline .inspector"), /Call\w+ 80 ns before/);
  await press(page, "ArrowDown");
  assert.match(
    await status(page),
    /<img src=x>.* 100 ns/s,
    "the overlapping kernel has its own row",
  );
  await press(page, "ArrowDown ArrowDown");
  assert.match(await status(page), /^SMs active: 25.5%/);
  await press(page, "ArrowDown");
  assert.match(await status(page), /^Memory in use: 4.00 KiB/);
});

onPage("the timeline follows the mouse", "recording.html", async (page) => {
  const canvas = page.locator("#timeline canvas");
  await canvas.scrollIntoViewIfNeeded();
  const [{ x, y, width }, [from, to]] = [await canvas.boundingBox(), await view(page)];
  await page.mouse.move(x + width - 200, y + 10);
  await page.mouse.down();
  await page.mouse.move(x + width - 100, y + 10, { steps: 3 });
  await page.mouse.up();
  const [left, right] = await view(page);
  assert.ok(left > from && right - left < (to - from) / 7, "a drag along the ruler zooms");
  await page.click("text=Longest launch on the timeline");
  await press(page, "Escape");
  const position = { x: (width + 132) / 2, y: 82 };
  await canvas.hover({ position });
  assert.match(
    await page.textContent("#timeline .tip"),
    new RegExp(`^${(await kernelNames(page))[0]}`),
  );
  await canvas.click({ position });
  assert.match(await page.textContent("#timeline .inspector"), /Open kernel.*Call/);
});

onPage(
  "the theme follows the system, and then the button",
  "recording.html",
  async (page) => {
    const dark = [0x17, 0x1b, 0x23];
    assert.ok((await painted(page, dark)) > 1000);
    await page.click("#theme");
    assert.equal(await painted(page, dark), 0);
  },
  { colorScheme: "dark" },
);

onPage(
  "a long run shows less, says so, and keeps totals and the longest",
  "long.html",
  async (page) => {
    assert.match(
      await page.textContent("#timeline > .aside"),
      /less detail: [\d,]+ of 220,000 launches/,
    );
    assert.deepEqual((await cells(page, "#kernel-list"))[0], [
      "gemm",
      "100.0%",
      "330 ms",
      "220,000",
      "1.50 µs",
    ]);

    await page.click("text=Longest launch on the timeline");
    assert.match(await status(page), /4.32 µs .* launch 200001/);
    await press(page, "Escape s s s s s s s s s s");
    assert.ok((await painted(page, GREY)) > 0, "what is summed up is drawn");
    await page.click("text=Full detail");
    await page.focus("#timeline canvas");
    await press(page, "w w w w w w w w w w w w w w w w w w");
    assert.equal(await painted(page, GREY), 0, "nothing there is grey");
  },
);

onPage("several profiles share the timeline", "several.html", async (page) => {
  assert.deepEqual(await kernelNames(page), ["tiled_gemm"]);
  await page.selectOption("header select", { index: 1 });
  assert.equal((await kernelNames(page)).length, 3);
});

const widths = (page, selector) =>
  page.$$eval(`${selector} .icicle button`, (cells) =>
    Object.fromEntries(
      cells.toReversed().map((it) => [it.title, it.getBoundingClientRect().width]),
    ),
  );

onPage("a step is split into phases and modules, to scale", "train-memory.html", async (page) => {
  const all = await widths(page, "#step");
  const share = (title) => all[title] / all["One iteration: 116 ms, 100.0%"];
  assert.ok(Math.abs(share("backward: 64.9 ms, 56.0%") - 0.56) < 0.002);
  assert.ok(Math.abs(share("head: 21.3 ms, 18.3%") - 0.183) < 0.002);
  await page.click("#step .icicle >> text=forward");
  assert.equal(Object.keys(await widths(page, "#step")).at(-1), "forward: 36.7 ms, 31.6%");
});

onPage("memory's peak is split among its holders", "train-memory.html", async (page) => {
  assert.ok("Peak: 6.94 GiB, 100.0%" in (await widths(page, "#memory")));
});

onPage("idle time is split by cause and function", "sampled.html", async (page) => {
  const titles = Object.keys(await widths(page, "#host")).join("\n");
  assert.match(titles, /^waiting for a pipe: 6.00 ms/m);
  assert.match(titles, /^load a.py:7: 6.00 ms/m);
  await page.click("#timeline .gaps button");
  assert.match(await page.textContent("#timeline .inspector"), /Host stacksmain 100.0%load 100.0%/);
});

onPage("no counters are suggested for a collective", "two-ranks-nccl.html", async (page) => {
  assert.match(await page.textContent("#kernel"), /warplens run --args -k ncclDevKernel/);
});

onPage("ranks are set side by side", "two-ranks-nccl.html", async (page) => {
  const rows = (await cells(page, "#ranks")).slice(0, 2).map((row) => [row[0], row[4], row[5]]);
  assert.deepEqual(rows, [
    ["0", "474 ms", "no"],
    ["1", "57.0 ms", "late"],
  ]);
});

onPage("a line leads to its machine code", "listed.html", async (page) => {
  const instructions = async () => (await cells(page, ".machine-code")).map((row) => row[1]);
  assert.match(await page.textContent("#source"), /mm.cu:12 loads 32 sectors a request, where 4/);
  assert.deepEqual(await instructions(), ["LDG.E R2, [R4]", "FMUL R2, R2, R3"]);
  await page.click('#source >> text="mm.cu:13"');
  assert.deepEqual(await instructions(), ["STS [R0], R2"]);
  assert.match(await page.textContent(".machine-code"), /20.0%shared 32\/1mio throttle/);
});

onPage("traffic is drawn from L1 to DRAM", "matmul-naive-replayed.html", async (page) => {
  const text = await page.textContent(".hierarchy");
  assert.match(text, /^Threads← 264 GiB.*L1.*99.2% hits↔ 2.17 GiB.*L2.*← 32.5 MiB.*DRAM/);
  assert.match(text, /Stores take 32.0 sectors a request, where 4 would do/);
});

onPage("two profiles are compared", "compared.html", async (page) => {
  assert.match(await page.textContent("#compared p strong"), /35.0 ms.*24.1 ms/);
  const [first] = await cells(page, "#compared");
  assert.deepEqual([first[2], first[5]], ["178 ms", "vanished"]);
});
