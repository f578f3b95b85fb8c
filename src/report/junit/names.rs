//! A testcase's suite, title, file and variant, which each producer spreads over the attributes in its own way.

use std::sync::Arc;

use super::elements::{Case, Suite};
use crate::domain::report::{Execution, Runner};
use crate::report::Paths;

/// Where Playwright projects usually keep their tests; its JUnit report does not say.
const PLAYWRIGHT_FOLDERS: &[&str] = &["", "tests/", "e2e/", "tests/e2e/", "test/", "playwright/"];

/// Remembers the last row's names, which the next row usually shares.
pub struct Names<'a> {
    paths: &'a mut Paths,
    suite: Arc<[String]>,
    variant: Arc<str>,
    /// What the file was worked out from, and the result.
    file: (String, Arc<str>),
    /// Cypress names the spec file only on the root suite that comes before the spec's own suites.
    pub latest_suite_file: String,
}

impl<'a> Names<'a> {
    pub fn new(paths: &'a mut Paths) -> Self {
        let (suite, variant, file, latest_suite_file) = Default::default();
        Self { paths, suite, variant, file, latest_suite_file }
    }

    /// An execution with everything but its attempts.
    pub fn execution(&mut self, runner: Runner, suites: &[Suite], case: &Case) -> Execution {
        let (name, class) = (case.name.as_str(), case.classname.as_str());
        let (suite_name, hostname) = suites.last().map_or(("", ""), |suite| (&suite.name, &suite.hostname));
        let project = if runner == Runner::Playwright { hostname } else { "" };
        let nested = suites.iter().filter(|suite| !suite.is_list).map(|suite| suite.name.as_str());
        let title = match runner {
            Runner::Playwright => {
                let tagged = name.strip_prefix('[').and_then(|name| name.strip_prefix(project)?.strip_prefix("] "));
                self.split(tagged.unwrap_or(name), " › ")
            }
            Runner::Vitest => self.split(name, " > "),
            // By default, jest-junit writes the full title in both attributes.
            Runner::Jest if class == name => match after_word(name, suite_name) {
                Some(title) => self.under([suite_name], title),
                None => self.under([], name.trim_start()),
            },
            Runner::Jest => self.under([class], after_word(name, class).unwrap_or(name)),
            // mocha-junit-reporter writes the full title in one and the test's own in the other.
            Runner::Mocha if suites.first().is_some_and(|root| root.is_list) => {
                let (full, own) = if class.len() > name.len() { (class, name) } else { (name, class) };
                match full.strip_suffix(own).filter(|_| !own.is_empty()) {
                    Some(titles) => self.under([titles.trim()], own),
                    None => self.under([class], name),
                }
            }
            Runner::NodeTest => self.under(nested, name),
            Runner::Pytest | Runner::Go => self.under([class], name),
            _ if class.is_empty() => self.under(nested, name),
            _ => self.under([class], if name.is_empty() { class } else { name }),
        };
        // Comparing two empty strings hands memcmp a dangling pointer, which some processors take 100 ns over.
        if self.variant.len() != project.len() || (!project.is_empty() && *self.variant != *project) {
            self.variant = project.into();
        }
        Execution {
            file_is_guess: false,
            suite: self.suite.clone(),
            // node:test escapes quotes twice.
            title: if runner == Runner::NodeTest { title.replace("&quot;", "\"") } else { title.into() },
            file: self.file(runner, suites, case),
            line: case.line.map(|line| line.saturating_add((runner == Runner::Pytest).into())),
            variant: self.variant.clone(),
            namesake: 0,
            disambiguator: None,
            attempts: Default::default(),
        }
    }

    fn split<'n>(&mut self, name: &'n str, separator: &str) -> &'n str {
        let (titles, title) = name.rsplit_once(separator).unwrap_or(("", name));
        self.under(titles.split(separator), title)
    }

    fn under<'s, 'n>(&mut self, titles: impl IntoIterator<Item = &'s str, IntoIter: Clone>, title: &'n str) -> &'n str {
        let titles = titles.into_iter().filter(|title| !title.is_empty());
        if !titles.clone().eq(self.suite.iter()) {
            self.suite = titles.map(str::to_owned).collect();
        }
        title
    }

    fn file(&mut self, runner: Runner, suites: &[Suite], case: &Case) -> Arc<str> {
        let inherited = || suites.iter().rev().map(|suite| suite.file.as_str()).find(|file| !file.is_empty());
        let written = match runner {
            _ if !case.file.is_empty() => Some(case.file.as_str()),
            Runner::Mocha => Some(self.latest_suite_file.as_str()),
            Runner::Vitest => suites.last().map(|suite| suite.name.as_str()),
            _ => inherited(),
        };
        let source = written.unwrap_or(&case.classname);
        if source != self.file.0 {
            let file = written.map(|file| self.paths.relative(file));
            self.file = (source.into(), file.or_else(|| file_of_class(self.paths, runner, source)).unwrap_or_default());
        }
        self.file.1.clone()
    }
}

fn after_word<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_prefix(' ')
}

/// For producers that name no file: the one in the checkout that the class leads to, which gives the test an owner.
fn file_of_class(paths: &mut Paths, runner: Runner, class: &str) -> Option<Arc<str>> {
    match runner {
        Runner::Playwright => {
            let found = paths.first_existing(PLAYWRIGHT_FOLDERS.iter().map(|folder| format!("{folder}{class}")));
            found.or_else(|| Some(paths.relative(class)))
        }
        Runner::Pytest => {
            let module: Vec<_> = class.split('.').take_while(|part| !part.starts_with(char::is_uppercase)).collect();
            paths.first_existing([format!("{}.py", module.join("/"))])
        }
        Runner::Surefire | Runner::Gradle => {
            let outer = class.split('$').next()?.replace('.', "/");
            paths.first_existing([format!("src/test/java/{outer}.java"), format!("src/test/kotlin/{outer}.kt")])
        }
        _ => None,
    }
}
