"""The commands. Each starts its stage, calls it and prints. Their docstrings are their help.

A stage is imported only once its workers are starting, so that they load their libraries together.
Its options are imported late too, which keeps `gaitcli --help` quick.
"""

from typing import Any

import click

from gaitcli import __version__
from gaitcli.cli.options import StageCommand
from gaitcli.cli.printing import print_result


class _InOrderOfWork(click.Group):
    command_class = StageCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        """As they were added, and not by the alphabet."""
        return list(self.commands)


@click.group(
    cls=_InOrderOfWork,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gaitcli")
def gaitcli() -> None:
    """Gait recognition experiments, from silhouette folders to a paper's tables.

    A SOURCE is a folder, archive or CSV manifest of silhouettes or videos, or an earlier stage's
    file. Each command runs the stages that are missing, so `gaitcli evaluate FOLDER` is the
    whole experiment: templates, fit, project, evaluate.

    \b
    Examples:
      gaitcli info sample_data
      gaitcli evaluate sample_data --report report.html
      gaitcli evaluate --help
    """
    import logging
    import warnings

    # Under cron, a library's note about fonts or large messages would be a mail.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")


@gaitcli.command()
def info(sources: tuple[str, ...], **keywords: Any) -> None:
    """Say what a folder or a file holds.

    \b
    Examples:
      gaitcli info sample_data
      gaitcli info templates.h5 --sequences --select 'quality<0.6'
      gaitcli info *.h5 --holding 003
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.InfoOptions, start_workers_early=False) as call:
        from gaitcli.stages.info import info

        description = info(*call)
    print_result(description.table(call.options.format or "text"))


@gaitcli.command()
def silhouettes(sources: tuple[str, ...], **keywords: Any) -> None:
    """Write the cleaned, aligned frames of videos or masks.

    The folder is a SOURCE, and gives the same templates as the one that it was made from. With
    --no-align, it holds the masks of whole frames instead.

    \b
    Examples:
      gaitcli silhouettes videos --layout '{subject}_{take}' -o masks
      gaitcli silhouettes sample_data --format opengait -o pickles
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.SilhouettesOptions) as call:
        from gaitcli.stages.silhouettes import silhouettes

        silhouettes(*call)


@gaitcli.command()
def templates(sources: tuple[str, ...], **keywords: Any) -> None:
    """Turn silhouettes into templates.

    A SOURCE is a folder, archive or manifest of silhouettes, or templates files to join. A template
    is one picture that sums up a walk, such as its gait energy image (gei).

    \b
    Examples:
      gaitcli templates sample_data -o templates.h5
      gaitcli templates walks --layout '{subject}/{take}' --kind agi -o templates.h5
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.TemplatesOptions) as call:
        from gaitcli.stages.load import load

        load(*call)


@gaitcli.command()
def fit(sources: tuple[str, ...], **keywords: Any) -> None:
    """Learn a model from the training set.

    A SOURCE is raw data, templates or features. The model turns templates into features, in which
    one person's walks lie close together.

    \b
    Examples:
      gaitcli fit templates.h5 -o model.h5
      gaitcli fit sample_data --method lda --train 'condition=nm take=1-4' -o model.h5
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.FitOptions) as call:
        from gaitcli.stages.fit import fit

        fit(*call)


@gaitcli.command()
def project(sources: tuple[str, ...], **keywords: Any) -> None:
    """Turn templates into features with a model.

    A SOURCE is raw data or templates. Raw data gets the template settings that the model remembers.

    \b
    Example:
      gaitcli project templates.h5 --model model.h5 -o features.h5
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.ProjectOptions) as call:
        from gaitcli.stages.project import project

        project(*call)


@gaitcli.command()
def evaluate(sources: tuple[str, ...], **keywords: Any) -> None:
    """Score probes against a gallery, or compare runs.

    A SOURCE is raw data, templates, features or results. The gallery holds the enrolled
    sequences, the probes are the test sequences, and a protocol says which are which.

    Lists make a sweep, with a run for each combination. --method, its parameters, --kind, --seed,
    --classifier and --metric take them, and whole numbers may be ranges such as 1-14 or 10-100:10.

    \b
    Examples:
      gaitcli evaluate sample_data
      gaitcli evaluate sample_data --method lda,robust --format latex
      gaitcli evaluate sample_data --method pca --components 1-14 -o sweep.h5
      gaitcli evaluate lda.h5 embeddings.npz --names 'LDA,Ours'
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.EvaluateOptions) as call:
        from gaitcli.stages.evaluate import evaluate

        results = evaluate(*call)
    format = call.options.format or "text"
    went_to_file = call.options.output or call.options.report
    if format != "text" or not (call.options.quiet and went_to_file):
        print_result(results.table(format))


@gaitcli.command()
def plot(sources: tuple[str, ...], **keywords: Any) -> None:
    """Draw one walk, templates, the axes of a model, features or results.

    \b
    Examples:
      gaitcli plot templates.h5 -o sheet.png
      gaitcli plot sample_data/001/nm-01/090 --figure walk -o walk.png
      gaitcli plot results.h5 --figure cmc -o cmc.pdf
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.PlotOptions) as call:
        from gaitcli.stages.plot import plot

        plot(*call)


@gaitcli.command()
def identify(sources: tuple[str, ...], **keywords: Any) -> None:
    """Rank the enrolled subjects for new, unlabelled sequences.

    A rank is a candidate, not a proof of identity. Without --model, the method is fitted to the
    enrolled templates.

    \b
    Examples:
      gaitcli identify inbox --enrolled lab.h5 --fpir 0.01
      gaitcli identify inbox --enrolled lab.h5 --fpir 0.05 --allow-empty -q -o answers.json
    """
    from gaitcli.stages import options, started

    with started(sources, keywords, options.IdentifyOptions) as call:
        from gaitcli.stages.identify import identify

        answers = identify(*call)
    format = call.options.format or "text"
    went_to_file = call.options.quiet and call.options.output
    if format != "text" or (answers.summary["sequences"] and not went_to_file):
        print_result(answers.table(format))
