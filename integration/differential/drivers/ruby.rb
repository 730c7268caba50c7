# Drives the gem stomp. The protocol is in ../doc.go.
require "json"
require "socket"
require "stomp"

$VERBOSE = nil # or the gem warns of each connection that ends

class Driver
  def initialize
    @inbox, @messages = Queue.new, []
  end

  def connect(address, headers)
    host, port = address.split(":")
    @connection = Stomp::Connection.new(
      hosts: [{ host: host, port: port.to_i, login: headers.delete("login"), passcode: headers.delete("passcode") }],
      connect_headers: headers.merge("accept-version" => "1.2"), reliable: false, start_timeout: 0, parse_timeout: 60, connread_timeout: 60
    )
    Thread.new do
      loop { @inbox << (@connection.receive or raise "disconnected") }
    rescue StandardError => e
      @inbox << e
    end
    answer(@connection.connection_frame)
  end

  def answer(frame)
    raise frame if frame.is_a?(Exception)

    @messages << frame if frame.command == "MESSAGE"
    { command: frame.command, headers: frame.headers, body: [frame.body].pack("m0") }
  end

  def receive(seconds)
    deadline = Time.now + seconds
    sleep 0.005 while @inbox.empty? && Time.now < deadline
    @inbox.empty? ? {} : answer(@inbox.pop)
  end

  def close
    @connection&.instance_variable_get(:@socket)&.close
  end

  def call(request)
    command, destination, headers = request.values_at("command", "destination", "headers")
    case command
    when "CONNECT" then return connect(destination, headers)
    when "RECEIVE" then return receive(request["seconds"])
    when "SEND" then @connection.publish(destination, request["body"].unpack1("m").force_encoding("UTF-8"), headers)
    when "SUBSCRIBE" then @connection.subscribe(destination, headers)
    when "UNSUBSCRIBE" then @connection.unsubscribe(destination, headers)
    when "ACK", "NACK" then @connection.public_send(command.downcase, @messages[request["index"]].headers["ack"], headers)
    when "BEGIN", "COMMIT", "ABORT" then @connection.public_send(command.downcase, headers["transaction"], headers)
    when "DISCONNECT" then disconnect(headers)
    end
    {}
  rescue StandardError => e
    { command: "ERROR", headers: { message: e.inspect } }
  end

  # The gem's own method would race the reader for the receipt.
  def disconnect(headers)
    @connection.__send__(:transmit, "DISCONNECT", headers)
  rescue IOError
    # The reader has had the broker's answer, and has closed the socket before the write returned.
  end
end

Socket.unix_server_loop(ARGV[0]) do |socket|
  Thread.new do
    driver = Driver.new
    socket.each_line { |line| socket.puts JSON.generate(driver.call(JSON.parse(line))) }
    driver.close
    socket.close
  end
end
