// A board at the far end of a real ssh: a server on a loopback port, with keys and settings of the test's own.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "autotune/client/runner.h"
#include "autotune/log/log.h"
#include "runtime/descriptor.h"
#include "support/files.h"
#include "tests/autotune/workers.h"
#include "tests/runtime/fixture/temporary_directory.h"
#include "tests/support/missing_tool.h"
#include "tests/support/model_file.h"

namespace kiln::autotune {
namespace {

using fixture::experiment_with;
using fixture::outcomes_of;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* sshd = "/usr/sbin/sshd";

class OverSsh : public testing::Test {
 protected:
  void SetUp() override {
    if (access(sshd, X_OK) != 0) LACK_TOOL() << "install openssh-server to test runners over ssh";
    // As root it insists on this empty folder, which a container's missing init system would have made.
    if (geteuid() == 0) make_directory("/run/sshd");
    const std::string folder = directory.path();
    const std::string keys = R"(cd '{}' && for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done &&
                                echo board $(cat host.pub) > known_hosts)";
    ASSERT_EQ(std::system(fmt::format(fmt::runtime(keys), folder).c_str()), 0);
    write_file(directory / "sshd_config",
               fmt::format("HostKey {0}/host\nAuthorizedKeysFile {0}/user.pub\nAuthenticationMethods publickey\n"
                           "StrictModes no\nUsePAM no\nPermitUserRC no\nLogLevel ERROR\n",
                           folder));
    write_file(directory / "ssh_config",
               fmt::format("HostName 127.0.0.1\nPort {1}\nHostKeyAlias board\nUserKnownHostsFile {0}/known_hosts\n"
                           "IdentityFile {0}/user\nIdentityAgent none\nBatchMode yes\nLogLevel ERROR\n",
                           folder, start_server()));
  }

  void TearDown() override {
    if (server > 0 && kill(server, SIGKILL) == 0) waitpid(server, nullptr, 0);
  }

  /// Returns its port. It acts as inetd does, so the port is known to be free, and listening, before any client starts.
  int start_server() {
    const runtime::Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* const any_address = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener.number(), any_address, size) != 0 || listen(listener.number(), 4) != 0 ||
        getsockname(listener.number(), any_address, &size) != 0) {
      throw std::runtime_error("cannot listen on a loopback port");
    }
    const std::string config = directory / "sshd_config";
    server = fork();
    if (server == 0) serve(listener.number(), config.c_str());
    return ntohs(address.sin_port);
  }

  [[noreturn]] static void serve(int listener, const char* config) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (true) {
      const runtime::Descriptor client(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
      if (!client.is_open()) _exit(1);
      if (fork() != 0) continue;
      dup2(client.number(), STDIN_FILENO);
      dup2(client.number(), STDOUT_FILENO);
      execl(sshd, sshd, "-i", "-f", config, nullptr);
      _exit(1);
    }
  }

  [[nodiscard]] std::string ssh(const std::string& flags) const {
    return fmt::format(R"(ssh -F {} {} board "echo Welcome; FAULT_FLAG={} exec {}")", directory / "ssh_config", flags,
                       directory / "flag", fixture::worker());
  }

  fixture::TemporaryDirectory directory;
  pid_t server = 0;
};

TEST_F(OverSsh, MeasuresThroughFaultsAndALostConnection) {
  std::vector<std::string> warnings;
  Runner runner(ssh(""), {.warn = [&](const std::string& line) { warnings.push_back(line); }});
  EXPECT_THAT(outcomes_of(runner.measure(experiment_with({"twice", "write_input", "thrice"}))),
              ElementsAre("ok", "crashed", "wrong"));
  EXPECT_THAT(warnings, ElementsAre());

  write_file(directory / "flag", "");
  EXPECT_THAT(outcomes_of(runner.measure(experiment_with({"pull_plug"}))), ElementsAre("ok"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the connection closed")));
}

TEST_F(OverSsh, TunesAModelToItsVerdict) {
  const test::ModelFile model(17, "(float[1,8,5,5] x) => (float y) { y = MaxPool<kernel_shape=[2,2]>(x) }");
  write_file(model.folder() / "board.sh", ssh(""));
  const std::string command = fmt::format("cd '{}' && '{}' tune model.onnx --log log.jsonl --runner 'sh board.sh'",
                                          model.folder().string(), KILN_PROGRAM);
  ASSERT_EQ(std::system(command.c_str()), 0);
  const Log log = read_log(model.folder() / "log.jsonl");
  ASSERT_GT(log.records.size(), 2);
  EXPECT_EQ(log.records.back().kind, Record::Kind::verdict);
}

TEST_F(OverSsh, ExplainsThatATerminalIsInTheWay) {
  EXPECT_THAT([&] { Runner(ssh("-tt"), {}); },
              testing::ThrowsMessage<InputError>(HasSubstr("after printing '  name it")));
}

}  // namespace
}  // namespace kiln::autotune
