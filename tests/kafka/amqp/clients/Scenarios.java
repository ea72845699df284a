import java.util.*;
import java.util.concurrent.*;
import org.apache.qpid.protonj2.client.*;
import org.apache.qpid.protonj2.client.exceptions.*;
import org.apache.qpid.protonj2.types.*;

/** Qpid ProtonJ2 against Weir: Scenarios.java PORT BALANCED_PORT PREFIX. */
public class Scenarios {
    static final String HOST = "127.0.0.1";

    public static void main(String[] arguments) throws Exception {
        try (Client client = Client.create()) {
            int port = followRedirect(client, Integer.parseInt(arguments[1]));
            same(Integer.parseInt(arguments[0]), port);
            Connection connection = client.connect(HOST, port, new ConnectionOptions().maxFrameSize(512));
            roundTrip(connection, arguments[2] + ".in");
            transact(connection, arguments[2]);
            connection.close();
        }
    }

    static void same(Object expected, Object actual) {
        if (!Objects.deepEquals(expected, actual)) throw new AssertionError(expected + " is not " + actual);
    }

    static int followRedirect(Client client, int port) throws Exception {
        try {
            client.connect(HOST, port).openSender("any").openFuture().get();
        } catch (ExecutionException failure) {
            return ((ClientConnectionRedirectedException) failure.getCause()).getPort();
        } catch (ClientConnectionRedirectedException redirect) {
            return redirect.getPort();
        }
        throw new AssertionError("there was no redirect");
    }

    static void roundTrip(Connection connection, String address) throws Exception {
        Object[] scalars = {
            true, UnsignedByte.valueOf((byte) 200), UnsignedShort.valueOf((short) 9), UnsignedInteger.valueOf(7),
            UnsignedLong.valueOf(-1L), (byte) -1, (short) -2, -3, -4L, 0.1f, 1e300, 'c', new Decimal32(0x318004e2),
            new Decimal64(0x31c0000000000007L), new UUID(1, 2), "text", Symbol.valueOf("symbol"),
        };
        byte[] large = new byte[900 << 10];
        new Random(1).nextBytes(large);
        Message<byte[]> full = Message.create(large).messageId(UnsignedLong.valueOf(5)).subject("subject")
            .groupId("group").footer("x-sum", 12).annotation("x-own", "kept").priority((byte) 9);
        for (int index = 0; index < scalars.length; index++) full.property("p" + index, scalars[index]);
        List<Message<?>> others = List.of(Message.create("text"), Message.create(List.of(1, "two")),
            Message.create(Map.of("name", 1L)), Message.create());

        Sender sender = connection.openSender(address);
        sender.send(full).awaitAccepted();
        for (Message<?> message : others) sender.send(message).awaitAccepted();
        Receiver receiver = connection.openDurableReceiver(address, "subscription");
        Message<Object> back = receiver.receive().message();
        same(large, back.body());
        for (int index = 0; index < scalars.length; index++) same(scalars[index], back.property("p" + index));
        same(List.of(UnsignedLong.valueOf(5), "subject", "group", 12, "kept", (byte) 9), List.of(back.messageId(),
            back.subject(), back.groupId(), back.footer("x-sum"), back.annotation("x-own"), back.priority()));
        for (Message<?> message : others) same(message.body(), receiver.receive().message().body());
        receiver.drain().get();
        receiver.close();
    }

    static void transact(Connection connection, String prefix) throws Exception {
        Session session = connection.openSession();
        List<Sender> senders = List.of(session.openSender(prefix + ".one"), session.openSender(prefix + ".two"));
        ReceiverOptions queue = new ReceiverOptions().creditWindow(0);
        queue.sourceOptions().capabilities("queue");
        Receiver receiver = session.openReceiver(prefix + ".in", queue);
        for (String ending : List.of("rollback", "commit", "disconnect")) {
            session.beginTransaction();
            Message<Object> taken = receiver.addCredit(1).receive().message();
            same(ending.equals("disconnect") ? 1L : 0L, taken.annotation("x-opt-kafka-offset"));
            for (Sender sender : senders) sender.send(Message.create(ending)).awaitSettlement();
            if (ending.equals("rollback")) session.rollbackTransaction();
            if (ending.equals("commit")) session.commitTransaction();
        }
    }
}
