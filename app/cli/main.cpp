#include <CLI/CLI.hpp>

#include <array>
#include <exception>
#include <limits>
#include <new>
#include <span>
#include <string_view>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/installation.h"
#include "app/cli/run/run_command.h"
#include "model/format/error.h"

namespace stepscope {
namespace {

constexpr int kBadUsageOrInput = 2;

constexpr const char* kSourceHelp = "A capture, a torch.profiler trace, or the address of a live run";

constexpr std::array<std::string_view, 17> kExamples{
    "run train.py --epochs 3          record a script and watch it live",
    "run -o a.stepscope --no-gui -- torchrun --nproc-per-node 2 train.py",
    "a.stepscope                      open a capture in the window",
    "ssh://gpu-node                   watch the run that is going on there",
    "report a.stepscope               its findings, times and memory",
    "report a.stepscope --json        all of it, for a script",
    "diff a.stepscope b.stepscope     what changed between two runs",
    "autograd a.stepscope --step 3    the backward nodes of one step",
    "lineage a.stepscope --parameter fc.weight --step 3",
    "export a.stepscope -o spans.csv  one row for each span",
    "export a.stepscope -o gradient.npy --parameter fc.weight",
    "screenshot a.stepscope -o a.png --theme dark",
    "screenshot a.stepscope -o flow.png --view gradients/flow",
    "keys                             your public key, on the laptop",
    "keys --allow KEY                 let it watch, on the node",
    "serve a.stepscope --listen tcp://0.0.0.0:7700",
    "doctor                           check the set-up"};

// Those of one command, or with no command all.
std::string examples_text(const std::string& command) {
  std::string text = "\nExamples:\n";
  for (const std::string_view example : kExamples) {
    if (example.starts_with(command)) text.append("  stepscope ").append(example).append("\n");
  }
  return command.empty() ? text + "\n`stepscope COMMAND --help` lists a command's options.\n" : text;
}

CLI::App* add_report(CLI::App& app, ReportArguments& arguments) {
  CLI::App* command = app.add_subcommand("report", "Print a summary of a run");
  command->add_option("SOURCE", arguments.sources, kSourceHelp)->required();
  command->add_flag("--json", arguments.json, "Print everything, as JSON");
  command->add_flag("--brief", arguments.brief, "Print only the main findings, reading for 2 s at most");
  command->add_flag("--closing", arguments.closing)->group("");  // For `run` and the Python API.
  command->add_flag("--fail-on-findings", arguments.fail_on_findings,
                    "Exit with 1 on a warning or error finding");
  return command;
}

CLI::App* add_autograd(CLI::App& app, AutogradArguments& arguments) {
  CLI::App* command = app.add_subcommand("autograd", "Print the backward nodes of a step, in order");
  command->add_option("SOURCE", arguments.source, kSourceHelp)->required();
  command->add_option("--step", arguments.step, "A detailed step, counted from 0")
      ->required()
      ->type_name("N");
  command->add_option("--rank", arguments.rank, "Whose step (default: the first process)")->type_name("N");
  return command;
}

CLI::App* add_lineage(CLI::App& app, LineageArguments& arguments) {
  CLI::App* command = app.add_subcommand("lineage", "Print where a gradient or another tensor came from");
  command->add_option("SOURCE", arguments.source, kSourceHelp)->required();
  command->add_option("--parameter", arguments.parameter, "Whose gradient")->type_name("PATH");
  command->add_option("--tensor", arguments.tensor, "Or any tensor: 412, '412 v2', PATH, PATH.exp_avg")
      ->type_name("ID");
  command->add_option("--step", arguments.step, "A detailed step (default for an ID: the first that used it)")
      ->type_name("N");
  command->add_option("--depth", arguments.depth, "How many operators to follow (default: 8, or all in JSON)")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  command->add_flag("--downstream", arguments.downstream, "Follow where it went instead");
  command->add_option("--model", arguments.model, "Whose parameter, if several models have the path")
      ->type_name("NAME");
  command->add_option("--rank", arguments.rank, "Whose step (default: the first process)")->type_name("N");
  command->add_flag("--json", arguments.json, "Print nodes, edges and the tensor's life as JSON");
  return command;
}

CLI::App* add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App* command = app.add_subcommand(
      "export", "Write a run as a capture file, a Chrome trace or CSV, or a tensor as .npy");
  command->add_option("SOURCE", arguments.source, kSourceHelp)->required();
  command->add_option("-o,--output", arguments.output, "Ends in .stepscope, .json, .json.gz, .csv or .npy")
      ->required()
      ->type_name("OUT");
  command->add_option("--parameter", arguments.parameter, "For .npy: whose tensor")->type_name("PATH");
  command->add_option("--step", arguments.step, "For .npy: of which step (default: the last kept)")
      ->type_name("N");
  command
      ->add_option("--of", arguments.of, "For .npy: gradient (default), weight, or a state such as exp_avg")
      ->type_name("NAME");
  command->add_option("--model", arguments.model, "Whose parameter, if several models have the path")
      ->type_name("NAME");
  command->add_option("--rank", arguments.rank, "Only this process (for .npy, default: the first)")
      ->type_name("N");
  command->add_flag("--force", arguments.force, "Replace OUT if it exists");
  return command;
}

CLI::App* add_diff(CLI::App& app, DiffArguments& arguments) {
  CLI::App* command = app.add_subcommand("diff", "Compare the times, memory and gradients of two runs");
  command->add_option("A", arguments.a, kSourceHelp)->required();
  command->add_option("B", arguments.b, "The run to compare with it")->required();
  command->add_flag("--json", arguments.json, "Print every row, as JSON");
  command->add_option("--rank", arguments.rank, "Only this process")->type_name("N");
  command
      ->add_option("--tolerance", arguments.tolerance_percent,
                   "By how much the times of equal runs may differ (default: 10)")
      ->check(CLI::Range(0.0, 1000.0).description(""))
      ->type_name("PERCENT");
  return command;
}

CLI::App* add_screenshot(CLI::App& app, ScreenshotArguments& arguments) {
  CLI::App* command = app.add_subcommand("screenshot", "Draw the window, or one view, without a display");
  command->add_option("SOURCE", arguments.source, kSourceHelp)->required();
  command->add_option("-o,--output", arguments.output, "The picture")->required()->type_name("OUT.png");
  command
      ->add_option("--view", arguments.view,
                   "One view, by its title in lower case, or a page of it: gradients/flow")
      ->type_name("NAME");
  command->add_option("--size", arguments.size, "In pixels, as in 1600x900")->type_name("WxH");
  command->add_option("--theme", arguments.theme, "The colours")->check(CLI::IsMember({"light", "dark"}));
  command->add_option("--step", arguments.step, "The step to select")->type_name("N");
  command->add_option("--select", arguments.select, "A parameter's path or a tensor's ID")->type_name("TEXT");
  return command;
}

CLI::App* add_serve(CLI::App& app, ServeArguments& arguments) {
  CLI::App* command = app.add_subcommand("serve", "Let allowed viewers open a capture folder over TCP");
  command->add_option("CAPTURE", arguments.capture, "Live or finished (default: the run that is going on)");
  command->add_option("--listen", arguments.address, "See `stepscope keys`")->type_name("tcp://HOST:PORT");
  command->add_flag("--stdio", arguments.stdio)->group("");
  command->add_option("--capture-hex", arguments.capture_hex)->group("");
  return command;
}

CLI::App* add_keys(CLI::App& app, KeysArguments& arguments) {
  CLI::App* command = app.add_subcommand("keys", "Make and show your key for TCP, and say who may watch");
  command->add_option("--allow", arguments.allow, "Let this public key watch your runs")->type_name("KEY");
  command->add_option("--revoke", arguments.revoke, "Refuse it from now on")->type_name("KEY");
  return command;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app(
      "Stepscope shows a PyTorch training run while it runs. Without a command, it opens the window.",
      "stepscope");
  app.set_version_flag("--version", "stepscope " STEPSCOPE_VERSION);
  app.require_subcommand(0, 1);
  std::vector<std::string> sources;
  app.add_option("SOURCE", sources, kSourceHelp);
  const CLI::App* run = app.add_subcommand("run", "Record a script or command, and watch it live");
  ReportArguments report;
  AutogradArguments autograd;
  LineageArguments lineage;
  ExportArguments exported;
  ScreenshotArguments screenshot;
  const CLI::App* report_app = add_report(app, report);
  const CLI::App* autograd_app = add_autograd(app, autograd);
  const CLI::App* lineage_app = add_lineage(app, lineage);
  const CLI::App* export_app = add_export(app, exported);
  DiffArguments diff;
  const CLI::App* diff_app = add_diff(app, diff);
  add_screenshot(app, screenshot);
  ServeArguments serve;
  KeysArguments keys;
  const CLI::App* serve_app = add_serve(app, serve);
  const CLI::App* keys_app = add_keys(app, keys);
  const CLI::App* doctor = app.add_subcommand("doctor", "Check torch, the capture, CUPTI and the display");

  const auto help_command = [&] {
    const auto chosen = app.get_subcommands();
    return "`stepscope " + (chosen.empty() ? "" : chosen.front()->get_name() + ' ') + "--help`";
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    print_output(std::string(version.what()) + '\n');
    return 0;
  } catch (const CLI::Success&) {
    const auto chosen = app.get_subcommands();
    print_output(app.help() + examples_text(chosen.empty() ? "" : chosen.front()->get_name()));
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error(std::string(error.what()) + "; see " + help_command());
  }

  if (app.get_subcommands().empty()) return view_command(sources);
  if (!sources.empty() || run->parsed()) throw Error("the command must come first; see " + help_command());
  if (report_app->parsed()) return report_command(report);
  if (autograd_app->parsed()) return autograd_command(autograd);
  if (lineage_app->parsed()) return lineage_command(lineage);
  if (export_app->parsed()) return export_command(exported);
  if (diff_app->parsed()) return diff_command(diff);
  if (serve_app->parsed()) return serve_command(serve);
  if (keys_app->parsed()) return keys_command(keys);
  if (doctor->parsed()) return doctor_command();
  return screenshot_command(screenshot);
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  try {
    // The words after `run` are mostly the script's, so it parses them itself.
    const std::span<char* const> words(argv, argc);
    const std::string_view command = argc > 1 ? words[1] : "";
    if (command == "run" || command == "doctor") stepscope::yield_to_copy_with_package(words.subspan(1));
    if (command == "run") return stepscope::run_command(words.subspan(2));
    return stepscope::parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    stepscope::print_error("out of memory; try a machine with more");
  } catch (const std::exception& error) {
    stepscope::print_error(error.what());
  }
  return stepscope::kBadUsageOrInput;
}
