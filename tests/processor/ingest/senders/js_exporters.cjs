// Sends one span through each JS exporter. Arguments: the HTTP URL, then the gRPC one.
const { TracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace");

const [http, grpc] = process.argv.slice(2);
const urls = { http: `${http}/v1/traces`, proto: `${http}/v1/traces`, grpc };

async function send([protocol, url]) {
  const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${protocol}`);
  const exporter = new OTLPTraceExporter({ url, timeoutMillis: 60000 });
  const provider = new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] });
  const attributes = {
    "ai.toolCall.name": "readFile",
    "ai.toolCall.args": JSON.stringify({ path: `js/${protocol}.md` }),
    // Cut between the halves of a surrogate pair, as a length limit does.
    "ai.toolCall.result": "text 😀".slice(0, 6),
    "gen_ai.usage.input_tokens": 7,
  };
  provider.getTracer("sender").startSpan("ai.toolCall", { attributes }).end();
  await provider.forceFlush();
  await provider.shutdown();
}

Promise.all(Object.entries(urls).map(send));
