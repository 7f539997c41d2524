"""A study's file and its tables, without training."""

import csv
import io
import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import ROOT, write

from mmdet_da.apis.study_plan import plan, slug
from mmdet_da.errors import InputError
from mmdet_da.studies.file import read
from mmdet_da.studies.tables import Row, as_csv, as_latex, as_markdown
from mmdet_da.visualization import figure_files

TASK = 'tasks: [{name: t, source: ., target: ., test: .}]\npreset: tiny\n'
MARKUP = '=\\|&%$#_{}~^<>[]*`\n"'
names = st.text(st.characters(exclude_categories=['Cs', 'Cc']) | st.sampled_from(MARKUP), min_size=1, max_size=12)


def results(scores, name='car'):
    return {
        seed: dict(ap50=score, per_class={name: score, 'bus': None}, train_seconds=90) for seed, score in scores.items()
    }


def planned(text):
    return plan(read(write(Path('study.yaml').absolute(), text)), 'tiny')


def test_a_gain_is_over_the_baseline_of_the_same_seed():
    row = Row('t', 'm', {}, results({0: 50.0, 1: 60.0, 2: 100.0}), results({1: 59.0, 0: 47.0, 3: 0.0}))
    expected = dict(seeds=3, ap50=70, ap50_std=700**0.5, gain=2, gain_std=2**0.5, baseline_ap50=53, minutes=1.5)
    assert {key: row.record()[key] for key in expected} == pytest.approx(expected)
    assert '| m | 70.0 ± 26.5 | +2.0 ± 1.4 | 70.0 |  | 1.5 | 3 |' in as_markdown([row])
    assert r'm & 70.0 $\pm$ 26.5 & +2.0 $\pm$ 1.4 & 70.0 &  & 1.5 & 3 \\' in as_latex([row])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(names, names, names)
@example(MARKUP, MARKUP, MARKUP)
def test_names_stay_text(task, method, kind):
    rows = [Row(task, method, {}, results({0: 1.0}, kind), {})]
    (record,) = csv.DictReader(io.StringIO(as_csv([rows[0].record()])))
    assert (record['method'] in (method, f"'{method}"), record['method'][0] in '=+-@') == (True, False)

    *_, heading, _, line = as_markdown(rows).splitlines()
    for text in (heading, line):
        bare = re.sub(r'\\.', '', text)
        assert (bare.count('|'), re.search(r'[<`*_\[$]', bare)) == (7 + (kind != 'bus'), None)
    assert re.sub(r'\\(.)', r'\1', line).startswith(f'| {" ".join(method.split())} |')

    line = as_latex(rows).splitlines()[-4].removesuffix(r' \\')
    bare = re.sub(r'\\text[a-z]+\{\}|\$\\[a-z]+\$|\\[&%$#_{}]|\{[][*]\}', '', line)
    assert (bare.count('&'), re.search(r'[\\%$#_{}~^<>|[]', bare)) == (5 + (kind != 'bus'), None)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(names | st.sampled_from(['..', 'a', 'A', 'a/b', 'a-b']), names | st.sampled_from(['a', 'a-b']))
def test_each_name_has_a_folder_of_its_own(first, second):
    assert re.fullmatch(r'[a-z0-9_+=][a-z0-9_.+=-]*', slug(first))
    assert (slug(first) == slug(second)) == (first == second)


def test_a_sweep_is_plotted_in_the_order_of_its_values_under_plain_names():
    rows = [Row('$t$', '_m', {'w': w}, results({0: score, 1: score + 2}), {}) for w, score in ((10, 5.0), (0.1, 7.0))]
    figure = figure_files.sweep(rows, 'w')
    assert (figure.axes[0].lines[0].get_xydata().tolist(), figure.axes[0].get_xscale()) == ([[0.1, 8], [10, 6]], 'log')
    assert all(f'>{name}<'.encode() in figure_files.rendered(figure, '.svg') for name in ('$t$', '_m'))


@pytest.mark.parametrize(
    'vary',
    ['{model.adapters.style3.loss_weight: [1e-3, 2]}', '{key: model.adapters.style3.loss_weight, values: [1e-3, 2]}'],
)
def test_a_sweep_passes_over_methods_without_its_part_and_baselines_are_shared(vary):
    variants = planned(f'{TASK}methods: [source-only, ssa-da, auto]\nseeds: [3, 4]\nvary: {vary}')
    assert [(own.method, *own.setting.values()) for own in variants] == [
        ('source-only',),
        ('ssa-da', 0.001),
        ('ssa-da', 2),
        ('auto',),
    ]
    plain, first, second, auto = variants
    assert (plain.baselines, first.baselines, second.baselines) == ({}, plain.jobs, plain.jobs)
    assert [(job.name, job.is_baseline) for job in auto.baselines.values()] == [
        (f't/auto/baseline-{n}', True) for n in (3, 4)
    ]


def test_a_setting_that_the_baseline_has_too_gets_a_baseline_for_each_value():
    for key in ('optim_wrapper.optimizer.lr', 'iters'):
        first, second = planned(f'{TASK}methods: [ssa-da]\nvary: {{{key}: [1, 2]}}')
        assert first.baselines[0].name != second.baselines[0].name
    strong, auto = planned(f'{TASK}methods: [source-only-strong, auto]\nbaseline: false')
    assert (auto.baselines, planned(f'{TASK}baseline: false')[0].baselines) == (strong.jobs, {})


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'must have keys'),
        ('tasks: [', 'line 1'),
        ('tasks: !!python/object/apply:os.getcwd []', 'could not determine a constructor'),
        (f'{TASK}seed: 1', "Did you mean 'seeds'"),
        (f'{TASK}seeds: [1, 1]', 'stands twice'),
        (f'{TASK}iters: 1\niters: 2', "'iters' stands twice"),
        (f'{TASK}iters: many', 'a whole number'),
        (f'{TASK}methods: [ssada]', "Did you mean 'ssa-da'"),
        (f'{TASK}methods: [oracle]', 'it needs oracle'),
        (f'{TASK}vary: {{model.adapters.none.gamma: [1]}}', 'no method has'),
        (f'{TASK}vary: {{lr: [1]}}', 'Nothing reads'),
        (f'{TASK}vary: {{iters: [1.5]}}', 'a whole number'),
        (f'{TASK}vary: {{iters: 1}}', 'must be a list'),
        ('tasks: [{name: t, source: lost, target: ., test: .}]', 'lost: no such file'),
        ('tasks: [{name: t, benchmark: vgg16}]', 'Unknown benchmark'),
        ('tasks: [{name: t, benchmark: faster-rcnn_r18_demo, preset: tiny}]', 'has its own preset'),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_run(text, message):
    with pytest.raises(InputError, match=r'study\.yaml') as error:
        planned(text)
    assert message in str(error.value)


@pytest.mark.parametrize(('name', 'runs'), [('results-default', 5 * 2), ('results-tiny', 3 * (11 * 2 + 4))])
def test_the_manuals_own_studies(name, runs):
    study = read(ROOT / f'configs/studies/{name}.yaml')
    for task in study.tasks:
        for path in task.options.values():
            write(Path(path), '')
    assert sum(len(own.jobs) for own in plan(study, 'tiny')) == runs
