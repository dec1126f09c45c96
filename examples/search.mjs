// Search a compressed Qdrant collection from Node 18 or later, with no dependencies.
//   node search.mjs http://localhost:6333/collections/articles "[0.12, -0.03, ...]"
const [collection, queryText] = process.argv.slice(2);
const headers = { "content-type": "application/json", "api-key": process.env.QDRANT_API_KEY ?? "" };

async function call(path, body) {
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const reply = await fetch(collection + path, { headers, ...request });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()).result;
}

function half(bits) {
  const exponent = (bits >> 10) & 31, fraction = (bits & 1023) / 1024;
  return (bits >> 15 ? -1 : 1) * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}

const bytes = (base64) => Uint8Array.from(Buffer.from(base64, "base64")).buffer;
const unit = (vector) => {
  const length = Math.hypot(...vector) || 1;
  return vector.map((value) => value / length);
};

// Load once. Load again if a query fails on an unknown vector name: the alias has moved.
const { metadata } = (await call("")).config;
const header = JSON.parse(metadata.eigentrim);
if (header.format > 2) throw new Error(`format ${header.format} is not known`);
const parts = Array.from({ length: header.parts }, (_, n) => metadata[`eigentrim_transform_${n}`]);
const transform = JSON.parse(parts.join(""));
// What `retune` has stored since, if anything. Until it is loaded again, results are merely older.
let note = metadata.eigentrim_revision ?? "{}";
if (note.startsWith("parts ")) note = note.split(" ").slice(1).map((part) => metadata[`eigentrim_revision_${part}`]).join("");
const revision = JSON.parse(note);
if (revision.format === 1 && revision.fingerprint === header.fingerprint) Object.assign(transform, revision.current);
const matrix = Array.from(new Uint16Array(bytes(transform.query_matrix ?? transform.matrix)), half);
const bias = transform.query_bias ? new Float32Array(bytes(transform.query_bias)) : new Array(transform.k).fill(0);
const centre = new Float32Array(bytes(transform.query_centre));

function project(query) {
  const x = transform.normalise || transform.metric === "cosine" ? unit(query) : query;
  const y = Array.from(bias);
  x.forEach((value, i) => {
    for (let j = 0; j < transform.k; j++) y[j] += (value - centre[i]) * matrix[i * transform.k + j];
  });
  return transform.normalise ? unit(y) : y;
}

// The settings that the proxy and the Python client would send; see docs/formats.md.
const { codec } = header, limit = 10;
const usual = { product64: 8, product32: 4, binary: 4, turbo1: 4, product16: 2, turbo2: 2, turbo4: 2 };
const oversampling = (codec.oversampling ?? usual[codec.name] ?? 0) * (limit + 15) / limit;
const params = { hnsw_ef: (codec.beam ?? 190) + limit };
if (oversampling) params.quantization = { rescore: true, oversampling };

const using = `eigentrim-${header.fingerprint}${codec.rescore ? "-r" : ""}`;
const { points } = await call("/points/query", { query: project(JSON.parse(queryText)), using, limit, params });
console.log(JSON.stringify(points.map(({ id, score }) => ({ id, score }))));
