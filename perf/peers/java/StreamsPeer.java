import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

/** The jobs on Kafka Streams: Jackson's streaming parser filters, and its tree edits. */
public final class StreamsPeer {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final byte[] GOLD = "gold".getBytes(StandardCharsets.UTF_8);

    public static void main(String[] arguments) throws IOException, NoSuchAlgorithmException {
        JsonNode settings = JSON.readTree(arguments[0]);
        MessageDigest sha256 = MessageDigest.getInstance("SHA-256");
        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> source = builder.stream(settings.get("source").asText());
        KStream<byte[], byte[]> output = switch (settings.get("job").asText()) {
            case "copy" -> source;
            case "header" -> source.processValues(GoldTier::new);
            case "filter" -> source.filter(StreamsPeer::isWanted);
            case "redact" -> source.filter(StreamsPeer::isWanted).mapValues(value -> redact(value, sha256));
            case "windows" -> {
                Duration window = Duration.ofMillis(settings.get("window_ms").asLong());
                var store = Stores.inMemoryWindowStore(ShopTotals.STORE, window.multipliedBy(10), window, false);
                builder.addStateStore(
                        Stores.windowStoreBuilder(store, Serdes.Integer(), Serdes.ByteArray()).withCachingEnabled());
                yield source.process(() -> new ShopTotals(window.toMillis()), ShopTotals.STORE);
            }
            default -> throw new IllegalArgumentException("unknown job " + settings.get("job"));
        };
        output.to(settings.get("targets").get(0).asText());

        KafkaStreams streams = new KafkaStreams(builder.build(), properties(settings));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Properties properties(JsonNode settings) {
        Properties properties = new Properties();
        properties.put("application.id", settings.get("group").asText());
        properties.put("bootstrap.servers", settings.get("brokers").asText());
        properties.put("default.key.serde", Serdes.ByteArraySerde.class);
        properties.put("default.value.serde", Serdes.ByteArraySerde.class);
        properties.put("state.dir", "streams-state");
        properties.put("commit.interval.ms", 1000);
        properties.put("receive.buffer.bytes", -1);
        properties.put("send.buffer.bytes", -1);
        properties.put("consumer.isolation.level", "read_committed");
        properties.put("consumer.max.poll.records", 5000);
        properties.put("producer.batch.size", 524288);
        properties.put("producer.linger.ms", settings.get("linger_ms").asInt());
        properties.put("producer.compression.type", settings.get("codec").asText());
        return properties;
    }

    private static boolean isWanted(byte[] key, byte[] value) {
        boolean isEuropean = false;
        boolean isLarge = false;
        try (JsonParser parser = JSON.createParser(value)) {
            parser.nextToken();
            while (parser.nextToken() == JsonToken.FIELD_NAME) {
                String name = parser.currentName();
                parser.nextToken();
                switch (name) {
                    case "region" -> isEuropean = parser.getText().equals("eu");
                    case "total" -> isLarge = parser.getDoubleValue() >= 100;
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return isEuropean && isLarge;
    }

    private static byte[] redact(byte[] value, MessageDigest sha256) {
        try {
            ObjectNode order = (ObjectNode) JSON.readTree(value);
            ObjectNode customer = (ObjectNode) order.get("customer");
            byte[] email = customer.get("email").asText().getBytes(StandardCharsets.UTF_8);
            customer.put("email", HexFormat.of().formatHex(sha256.digest(email)));
            order.remove("card");
            return JSON.writeValueAsBytes(order);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /**
     * Keeps each partition's totals in a cached window store in memory. That spares it the repartition topic and
     * RocksDB, which {@code groupBy().windowedBy()} would add, and leaves the partitions' results unmerged.
     */
    private static final class ShopTotals extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        static final String STORE = "totals";
        private final long windowMs;
        private WindowStore<Integer, byte[]> store;
        private long openStart;

        ShopTotals(long windowMs) {
            this.windowMs = windowMs;
        }

        @Override
        public void init(ProcessorContext<byte[], byte[]> context) {
            super.init(context);
            store = context.getStateStore(STORE);
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            long start = record.timestamp() / windowMs * windowMs;
            if (start > openStart) {
                writeResults();
                openStart = start;
            }
            int shop = 0;
            double total = 0;
            try (JsonParser parser = JSON.createParser(record.value())) {
                parser.nextToken();
                while (parser.nextToken() == JsonToken.FIELD_NAME) {
                    String name = parser.currentName();
                    parser.nextToken();
                    switch (name) {
                        case "shop" -> shop = parser.getIntValue();
                        case "total" -> total = parser.getDoubleValue();
                        default -> parser.skipChildren();
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            byte[] stored = store.fetch(shop, start);
            ByteBuffer before = ByteBuffer.wrap(stored == null ? new byte[24] : stored);
            ByteBuffer after = ByteBuffer.allocate(24).putLong(before.getLong() + 1);
            after.putDouble(before.getDouble() + total).putDouble(Math.max(before.getDouble(), total));
            store.put(shop, after.array(), start);
        }

        private void writeResults() {
            try (var shops = store.fetchAll(openStart, openStart)) {
                shops.forEachRemaining(shop -> {
                    ByteBuffer totals = ByteBuffer.wrap(shop.value);
                    ObjectNode result = JSON.createObjectNode().put("partition", context().taskId().partition());
                    result.putObject("window").put("start_ms", openStart);
                    result.putObject("group").put("shop", shop.key.key());
                    ObjectNode metrics = result.putObject("metrics").put("orders", totals.getLong());
                    metrics.put("gross", totals.getDouble()).put("largest", totals.getDouble());
                    byte[] key = shop.key.key().toString().getBytes(StandardCharsets.UTF_8);
                    context().forward(new Record<>(key, result.toString().getBytes(StandardCharsets.UTF_8), openStart));
                });
            }
        }
    }

    private static final class GoldTier extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
        @Override
        public void process(FixedKeyRecord<byte[], byte[]> record) {
            if (Arrays.equals(record.headers().lastHeader("tier").value(), GOLD)) {
                context().forward(record);
            }
        }
    }
}
