#include <QApplication>
#include <QCommandLineParser>
#include <QSettings>

#include <cstdio>

#include "app/viewer/look.h"
#include "app/viewer/main_window.h"
#include "app/viewer/screenshot.h"
#include "model/format/error.h"
#include "widgets/shared/text.h"

namespace stepscope {
namespace {

constexpr const char* kUsage = R"(usage: stepscope-viewer [--theme light|dark] [SOURCE...]
       stepscope-viewer --screenshot OUT.png [--view NAME[/PAGE]] [--size WxH] [--theme light|dark]
                        [--step N] [--select TEXT] SOURCE

A SOURCE is a capture folder, a packed capture, a trace, a folder of traces or the address of a live run.
A view's NAME is its title in lower case, as in tensor or gradients/flow. TEXT is a parameter's path or a
tensor's ID.
)";

std::optional<ThemeChoice> theme_option(const QCommandLineParser& options) {
  if (!options.isSet("theme")) return std::nullopt;
  const QString name = options.value("theme");
  if (name == "light") return ThemeChoice::Light;
  if (name == "dark") return ThemeChoice::Dark;
  throw Error("there is no theme '" + name.toStdString() + "'; choose light or dark");
}

ScreenshotRequest screenshot_request(const QCommandLineParser& options) {
  ScreenshotRequest request{options.positionalArguments(), options.value("screenshot"),
                            options.value("view")};
  if (options.isSet("size")) request.size = parse_size(options.value("size"));
  if (options.isSet("step")) {
    bool is_number = false;
    request.step = options.value("step").toLongLong(&is_number);
    if (!is_number) throw Error("--step takes a step's number, such as 0");
  }
  request.select = options.value("select");
  return request;
}

int run_screenshot(const QCommandLineParser& options, int& argc, char** argv) {
  qputenv("QT_QPA_PLATFORM", "offscreen");
  qunsetenv("QT_QPA_PLATFORMTHEME");
  qInstallMessageHandler([](QtMsgType type, const QMessageLogContext& /*context*/, const QString& text) {
    if (type == QtFatalMsg) std::fprintf(stderr, "stepscope: %s\n", qPrintable(text));
  });
  const QApplication application(argc, argv);
  choose_font();
  apply_theme(theme_option(options).value_or(ThemeChoice::Light));
  take_screenshot(screenshot_request(options));
  return 0;
}

int run_window(const QCommandLineParser& options, int& argc, char** argv) {
  for (const char* name : {"view", "size", "step", "select"}) {
    if (options.isSet(name)) throw Error(std::string("--") + name + " needs --screenshot OUT.png");
  }
  const std::optional<ThemeChoice> chosen_theme = theme_option(options);
#ifdef Q_OS_LINUX
  if (qEnvironmentVariableIsEmpty("DISPLAY") && qEnvironmentVariableIsEmpty("WAYLAND_DISPLAY") &&
      qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) {
    throw Error("there is no display; use `stepscope report` or `stepscope screenshot`");
  }
#endif
  const QApplication application(argc, argv);
  QGuiApplication::setDesktopFileName("stepscope");
  QSettings settings("stepscope", "viewer");
  choose_font();
  apply_theme(chosen_theme.value_or(Preferences(&settings).theme_choice()));
  MainWindow window(&settings);
  window.open(options.positionalArguments());
  window.show();
  return QApplication::exec();
}

int run(int argc, char** argv) {
  QCommandLineParser options;
  for (const char* name : {"screenshot", "view", "size", "theme", "step", "select"})
    options.addOption({name, "", "value"});
  options.addOption(QCommandLineOption(QStringList{"h", "help"}));
  QStringList arguments;
  for (int at = 0; at < argc; ++at) arguments << QString::fromLocal8Bit(argv[at]);
  if (!options.parse(arguments))
    throw Error(options.errorText().toStdString() + " See stepscope-viewer --help.");
  if (options.isSet("help")) {
    std::fputs(kUsage, stdout);
    return 0;
  }
  int only_the_name = 1;  // Qt would take some of the arguments for its own.
  return options.isSet("screenshot") ? run_screenshot(options, only_the_name, argv)
                                     : run_window(options, only_the_name, argv);
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  try {
    return stepscope::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stepscope: %s\n", qPrintable(stepscope::display_text(error.what())));
    return 2;
  }
}
