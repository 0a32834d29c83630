import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.hadoop.ParquetWriter;
import org.apache.parquet.hadoop.api.WriteSupport;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.io.OutputFile;
import org.apache.parquet.io.api.Binary;
import org.apache.parquet.io.api.RecordConsumer;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.MessageTypeParser;

/** Hands an update's fields straight to Parquet, with no Avro record or reflection between. */
class UpdateWriter extends WriteSupport<Beliefs.Update> {
  static final MessageType SCHEMA =
      MessageTypeParser.parseMessageType(
          """
          message update {
            required binary episode_id (STRING);
            required binary agent (STRING);
            required binary place (STRING);
            required int64 ms;
            required int64 tick;
            required double fairness;
            required double efficiency;
            required double safety;
            required double congestion;
            required double reliability;
            required int64 episodes;
          }
          """);

  private RecordConsumer out;
  private int field;

  static ParquetWriter<Beliefs.Update> open(OutputFile file) throws IOException {
    return new Builder(file)
        .withCompressionCodec(CompressionCodecName.SNAPPY)
        .withDictionaryEncoding(false)
        .withDictionaryEncoding("place", true)
        .build();
  }

  @Override
  public WriteContext init(Configuration unused) {
    return new WriteContext(SCHEMA, Map.of());
  }

  @Override
  public void prepareForWrite(RecordConsumer consumer) {
    out = consumer;
  }

  @Override
  public void write(Beliefs.Update update) {
    field = 0;
    out.startMessage();
    add(update.evidence.episodeId);
    add(update.evidence.agent);
    add(update.evidence.place);
    add(update.evidence.ms);
    add(update.evidence.tick);
    for (double score : update.belief.scores) add(score);
    add(update.belief.episodes);
    out.endMessage();
  }

  private void add(String value) {
    out.startField(SCHEMA.getFieldName(field), field);
    out.addBinary(Binary.fromConstantByteArray(value.getBytes(StandardCharsets.UTF_8)));
    out.endField(SCHEMA.getFieldName(field), field++);
  }

  private void add(long value) {
    out.startField(SCHEMA.getFieldName(field), field);
    out.addLong(value);
    out.endField(SCHEMA.getFieldName(field), field++);
  }

  private void add(double value) {
    out.startField(SCHEMA.getFieldName(field), field);
    out.addDouble(value);
    out.endField(SCHEMA.getFieldName(field), field++);
  }

  private static class Builder extends ParquetWriter.Builder<Beliefs.Update, Builder> {
    Builder(OutputFile file) {
      super(file);
    }

    @Override
    protected Builder self() {
      return this;
    }

    @Override
    protected WriteSupport<Beliefs.Update> getWriteSupport(Configuration unused) {
      return new UpdateWriter();
    }
  }
}
