import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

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

    private static final class GoldTier extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
        @Override
        public void process(FixedKeyRecord<byte[], byte[]> record) {
            if (Arrays.equals(record.headers().lastHeader("tier").value(), GOLD)) {
                context().forward(record);
            }
        }
    }
}
