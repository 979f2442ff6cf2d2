#include "process.hpp"

#include <cube/ir/error.hpp>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

namespace bench {

Outcome run(const std::vector<std::string>& command, const std::vector<std::string>& variables) {
  std::vector<std::string> words{"env"};
  words.insert(words.end(), variables.begin(), variables.end());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  const Scratch folder;
  const std::string file = folder / "output";
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, file.c_str(), O_WRONLY | O_CREAT,
                                   S_IRWXU);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int status = posix_spawnp(&child, "env", &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);
  std::ifstream output(file);
  return {status == 0, {std::istreambuf_iterator<char>(output), {}}};
}

void set_variable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1); // NOLINT(concurrency-mt-unsafe): the other threads are idle
}

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "cube-bench-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw cube::Error("cannot make the folder " + name);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

} // namespace bench
