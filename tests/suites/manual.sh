# shellcheck shell=bash disable=SC2154,SC2016
# Keeps the README, the docs and the examples true.

need_apt jq ninja-build
need_linters
need_release
export XDG_CACHE_HOME=. CUDA_VISIBLE_DEVICES='' DOCKER_HOST=unix:///nonexistent
examples() { "$cache/lint/bin/python" "$support/examples.py" "$@"; }

# Read-only commands run as written. A change becomes its dry run, which this machine may refuse,
# and a build becomes `true`.
try() {
  local words=("$@") status=0
  case " $* " in
    ' run '*)
      for at in "${!words[@]}"; do [[ ${words[at]} != -- ]] || break; done
      # A container's folders, such as /cache, must not be made on this machine.
      words=("${words[@]/#\//./}")
      # Nor is any store asked.
      words=("${words[@]/#s3:\/\//./}")
      CI_JOB_STARTED_AT=$(date -u +%FT%TZ) buildprep "${words[@]:0:at}" -- true
      ;;
    *' --matrix '*) exits 3 "needs the build's Python with torch" env CUDA_VERSION=12.8 PATH= "$(command -v buildprep)" "$@" ;;
    ' check '*) buildprep check "$repository/tests/fixtures/fuzz/artifact/k.whl" "${@:3}" ;;
    ' govern serve '* | ' docker release '*) buildprep "$@" --help ;;
    ' probe '* | ' env '* | *' status '* | ' metrics '* | *' --list '*) buildprep "$@" ;;
    *)
      [[ $* == *--dry-run* ]] || words+=(--dry-run)
      buildprep "${words[@]}" || status=$?
      holds "$status == 0 || $status == 3"
      ;;
  esac
}

test_every_buildprep_command_in_the_docs_and_examples_works() {
  export GITHUB_WORKSPACE=$PWD
  examples commands "$repository"/{README.md,docs/*.md,examples/{Dockerfile,*.yml,workflows/*}} >found
  holds "$(wc -l <found) > 30"
  while read -r command; do
    echo "$command"
    eval "try $command"
  done <found
}

test_every_config_in_them_is_valid() {
  examples configs "$repository"/docs/*.md
  for config in ./*.toml "$repository/examples/node.toml"; do buildprep --config "$config" env; done
}

test_links_lead_somewhere() {
  for page in "$repository"/{README.md,docs/*.md}; do
    while read -r target; do present "$(dirname "$page")/$target"; done < <(grep -oP '\]\(\K[^)#:]+(?=[)#])' "$page" || true)
  done
}

test_actionlint_accepts_the_workflows_and_their_use_of_each_action() {
  need_conda actionlint actionlint
  git init -q
  cp -r "$repository"/{.github,action.yml,actions} .
  # The reusable workflow checks this repository out under its name.
  mkdir buildprep
  cp -r action.yml actions buildprep
  for workflow in "$repository"/{examples/workflows/*,tests/fixtures/*.yml}; do
    sed -E 's|uses: OWNER/buildprep/?(.*)@.*|uses: ./\1|' "$workflow" >".github/workflows/${workflow##*/}"
  done
  "$cache/actionlint/bin/actionlint"
}

test_the_shown_refusal_and_warning_are_what_it_prints() {
  mkdir -p srv/{old,older} usr
  echo x | tee srv/{old,older}/file
  exits 3 '' buildprep free --root . --path /srv/old --path /usr --path /srv/older --dry-run
  as_in_the_manual docs/deletion.md . "${output//$PWD/}"
  as_in_the_manual docs/commands.md . "$(buildprep maximize --zram --no-env --dry-run 2>&1)"
}

test_the_shown_progress_and_closing_lines_are_what_it_prints() {
  "$support/build-stand-in" cicc
  printf 'rule cc\n command = ./cicc $in -o $out $pace\n' >build.ninja
  for name in a:300 b:600 selective_scan:4000; do
    touch "${name%:*}.cu"
    printf 'build %s.o: cc %s.cu\n pace = %s 10 10 10\n' "${name%:*}" "${name%:*}" "${name#*:}" >>build.ninja
  done
  build=(buildprep run --cuda 12.8 --arch 9.0 --cpus 3 --job-memory 20M -- ninja -j3)
  # Only the second build can tell the time left.
  output=$("${build[@]}" 2>&1 && rm ./*.o && "${build[@]}" 2>&1)
  as_in_the_manual docs/watching.md '[0-9] waiting;.*left|One long file' "$output"
  as_in_the_manual docs/cache.md ': time ' "$output"
  as_in_the_manual README.md '[0-9] waiting;|: time ' "$output"
}

test_the_shown_check_is_what_it_prints() {
  install -D "$repository/tests/fixtures/fuzz/artifact/k.whl" dist/kernels.whl
  as_in_the_manual docs/checking.md '^dist|^  ' "$(buildprep check dist/kernels.whl --arch A100,H100)"
}

test_probe_fits_its_schema() {
  buildprep probe --json >probe.json
  "$cache/lint/bin/python" -W ignore -m jsonschema -i probe.json "$repository/docs/probe.schema.json"
}

long_test_the_quick_start_prints_what_the_readme_shows() {
  # As in a checkout, its folder lies inside another project.
  touch pyproject.toml
  exits 0 'cache: 2 hit' "$repository/examples/quick-start/run" "$PWD/quick-start"
  has "$output" 'checked libkernels.so: for 9.0, 2 of 2'
  as_in_the_manual README.md '^(Plain|For an|Again)' "$output"
}
